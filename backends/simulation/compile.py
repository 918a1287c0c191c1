"""From a model to its simulator."""

from dataclasses import replace

from crnlang.backends.simulation.protocols import Engine, Settings, Simulator
from crnlang.model.network import Dynamics, Model

DYNAMICS: dict[Engine, Dynamics] = {"ssa": "jump", "cle": "langevin", "ode": "ode"}


def compile_simulator(
    model: Model, engine: Engine | None = None, settings: Settings | None = None
) -> Simulator:
    """`engine` overrides the model's dynamics. Kernels compile when they are first run."""
    if engine:
        model = replace(model, dynamics=DYNAMICS[engine])
    settings = settings or Settings()
    # Each engine's modules take a while to import, and a run needs only one of them.
    if model.dynamics == "ode":
        from crnlang.backends.simulation.deterministic import DeterministicSimulator

        return DeterministicSimulator(model, settings)
    from crnlang.backends.simulation.stochastic import StochasticSimulator

    return StochasticSimulator(model, settings)
