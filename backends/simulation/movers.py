"""Choose the kernel for a leg. Each is written and compiled only when it is first needed."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.simulation import schedule
from crnlang.backends.simulation.diffusion import channels_of
from crnlang.backends.simulation.gillespie import gillespie_program
from crnlang.backends.simulation.lane_driver import WIDTH, LaneMover
from crnlang.backends.simulation.langevin import FIXED_STEP, langevin_program, lockstep_program
from crnlang.backends.simulation.legs import Mover
from crnlang.backends.simulation.lockstep import LockstepMover
from crnlang.backends.simulation.protocols import Settings
from crnlang.backends.simulation.sparse import SparseMover
from crnlang.errors import UnsupportedError
from crnlang.model.evaluation import evaluate
from crnlang.model.network import Model

# In one generated step. It takes minutes to compile, and its values must fit on the stack.
MAX_LANE_REACTIONS = 5000
# Measured costs of one jump in nanoseconds: for each reaction in full lanes and in a single one,
# and under the sparse method, in all and for each rate or node that it recomputes.
_LANE_COST, _SINGLE_COST, _SPARSE_COST, _UPDATE_COST = 0.55, 2.0, 45.0, 5.0


class Movers:
    def __init__(self, kinetics: Model, step: float | None, common_noise: bool) -> None:
        self._model = kinetics
        self._step = step
        self._common_noise = common_noise
        self._in_lanes = cache(self._build_in_lanes)
        self._lockstep = cache(self._build_lockstep)
        self._sparse = cache(partial(SparseMover, kinetics))

    def choose(self, still: bool, tracks: bool, shape: tuple[int, int], duration: float) -> Mover:
        model, (rows, cells) = self._model, shape
        if model.dynamics == "langevin":
            _refuse_if_too_large(model)
            plain = self._step and self._common_noise and not (tracks or model.events)
            if plain and self._lockstep(still).fits(cells, duration):
                return self._lockstep(still)
            return self._in_lanes(still, tracks)
        each = min(_LANE_COST * max(WIDTH / max(rows * cells, 1), 1), _SINGLE_COST)
        spare = each * len(model.reactions) - _SPARSE_COST
        if spare > 0:
            sparse = self._sparse(still)
            forced = len(model.reactions) > MAX_LANE_REACTIONS
            if sparse.applies and (forced or _UPDATE_COST * sparse.updates_per_jump < spare):
                return sparse
        _refuse_if_too_large(model)
        return self._in_lanes(still, False)

    def constants(self, mover: Mover, values: Mapping[str, Floats], middle: Floats) -> list[Floats]:
        known = {
            **values,
            schedule.MID_LEG.name: middle,
            FIXED_STEP.name: np.array(self._step or 0),
        }
        return [evaluate(constant, known) for constant in mover.constants]

    def _build_in_lanes(self, still: bool, tracks: bool) -> Mover:
        if self._model.dynamics == "jump":
            return LaneMover(gillespie_program(self._model, still))
        return LaneMover(langevin_program(self._model, still, self._step is not None, tracks))

    def _build_lockstep(self, still: bool) -> LockstepMover:
        assert self._step
        channels = len(channels_of(self._model))
        return LockstepMover(lockstep_program(self._model, still), channels, self._step)


def _refuse_if_too_large(model: Model) -> None:
    if len(model.reactions) > MAX_LANE_REACTIONS:
        raise UnsupportedError(
            f"the network has {len(model.reactions):,} reactions; the limit is "
            f"{MAX_LANE_REACTIONS:,} under `cle`, or with `when` or rates smooth in `t`",
            help="use `--engine ode`, or `--engine ssa` without those",
        )


def movers_for(model: Model, settings: Settings) -> Movers:
    """Models that differ only in their values share their kernels."""
    kinetics = Model(
        species=tuple(replace(species, initial=0) for species in model.species),
        reactions=model.reactions,
        events=tuple(schedule.triggers_of(model)),
        dynamics=model.dynamics,
    )
    return _shared_movers(kinetics, settings.step, settings.common_noise)


_shared_movers = lru_cache(maxsize=32)(Movers)
