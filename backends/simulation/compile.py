"""From a model to its simulator."""

from crnlang.backends.simulation.protocols import Settings, Simulator
from crnlang.model.network import Model


def compile_simulator(model: Model, settings: Settings | None = None) -> Simulator:
    """Kernels compile when they are first run."""
    settings = settings or Settings()
    # Each engine's modules take a while to import, and a run needs only one of them.
    if model.dynamics == "ode":
        from crnlang.backends.simulation.deterministic import DeterministicSimulator

        return DeterministicSimulator(model, settings)
    from crnlang.backends.simulation.stochastic import StochasticSimulator

    return StochasticSimulator(model, settings)
