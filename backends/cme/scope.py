"""Which models have a master equation that the solvers here represent."""

from crnlang.errors import UnsupportedError
from crnlang.model.network import Model


def require_master_equation(model: Model) -> None:
    """Refuse, by name, what no solver here represents."""
    if model.dynamics != "jump":
        raise UnsupportedError(
            f"the master equation describes jumps, but this model has `dynamics {model.dynamics}`",
            help="use `--method abc`, or `--engine ssa` for jump dynamics",
        )
    for drawn in (given for given in model.inputs if given.law):
        raise UnsupportedError(
            f"the master equation cannot draw the input `{drawn.name}` for each cell",
            drawn.span,
            help="use `--method abc` to infer, or `--engine ssa` to simulate",
        )
