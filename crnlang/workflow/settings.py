"""The settings that every job shares: the seed, the cores, the engine and `--set`."""

from __future__ import annotations

import math
import operator
import os
import secrets
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from crnlang.errors import OptionError, suggestion
from crnlang.model.names import canonical

if TYPE_CHECKING:  # The command line reads its options with this module, before it needs SymPy.
    from threadpoolctl import ThreadpoolController

    from crnlang.model.network import Dynamics, Model

MAX_WORKERS = 1024

_DYNAMICS: dict[str, Dynamics] = {"ssa": "jump", "cme": "jump", "cle": "langevin", "ode": "ode"}


def whole_number(value: Any, option: str, least: int, most: float = math.inf) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise OptionError(f"{option} needs a whole number, not `{value}`") from None
    if not least <= number <= most:
        bound = f"at least {least:,}" if number < least else f"at most {most:,}"
        raise OptionError(f"{option} must be {bound}, not {number:,}")
    return number


def real_number(value: Any, option: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not math.isfinite(number):
        raise OptionError(f"{option} needs a number, not `{value}`")
    return number


def one_of(value: object, option: str, choices: Sequence[str]) -> None:
    if value not in choices:
        advice = suggestion(str(value), choices) or f"choose from {', '.join(choices)}"
        raise OptionError(f"{option} cannot be `{value}`", help=advice)


def choose_seed(seed: int | None) -> int:
    return secrets.randbelow(10**9) if seed is None else whole_number(seed, "--seed", 0)


def count_workers(workers: int | None) -> int:
    """By default, the cores that this process may use, which a cluster's job may restrict."""
    if workers is not None:
        return whole_number(workers, "--workers", 1, MAX_WORKERS)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def count_processes(workers: int | None) -> int:
    """Each takes memory, so the default also heeds a container's share of the cores."""
    from loky import cpu_count

    return int(cpu_count()) if workers is None else count_workers(workers)


def dynamics_for(engine: str) -> Dynamics:
    one_of(engine, "--engine", tuple(_DYNAMICS))
    return _DYNAMICS[engine]


def with_settings(
    models: Sequence[Model], values: Mapping[str, float] | None, engine: str | None = None
) -> list[Model]:
    """The models under `--engine`, with each value fixed in every model that has its name."""
    from crnlang.model.structure import check_switch_order

    values = {
        canonical(name): real_number(x, f"--set {name}") for name, x in (values or {}).items()
    }
    names = [{*model.constant_names, *model.species_names} for model in models]
    known = set().union(*names)
    for name in values:
        if name not in known:
            message = f"--set names `{name}`, which is not a parameter, an input or a species"
            raise OptionError(message, help=suggestion(name, known))
    settled = []
    for model, own in zip(models, names, strict=True):
        if given := {name: value for name, value in values.items() if name in own}:
            model = model.with_values(given)
            check_switch_order(model)
        settled.append(model if engine is None else replace(model, dynamics=dynamics_for(engine)))
    return settled


@cache
def _thread_pools() -> ThreadpoolController:
    """Finding the loaded libraries takes milliseconds, so it is done once."""
    from threadpoolctl import ThreadpoolController

    if os.environ.get("OPENBLAS_NUM_THREADS") != "1":  # As it is in our own processes.
        import scipy.linalg  # noqa: F401  # It brings an OpenBLAS, which must be found too.
    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[object]:
    """Workers already fill the cores, and a BLAS's sums can depend on its number of threads."""
    return cast(AbstractContextManager[object], _thread_pools().limit(limits=1, user_api="blas"))
