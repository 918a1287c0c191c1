"""Choose the kernel for a leg. Each is written and compiled only when it is first needed."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.simulation import schedule
from crnlang.backends.simulation.diffusion import channels_of
from crnlang.backends.simulation.gillespie import gillespie_program
from crnlang.backends.simulation.lane_driver import LaneMover
from crnlang.backends.simulation.langevin import FIXED_STEP, langevin_program, lockstep_program
from crnlang.backends.simulation.legs import Mover
from crnlang.backends.simulation.lockstep import LockstepMover
from crnlang.backends.simulation.protocols import Device, Settings
from crnlang.backends.simulation.sparse import SparseMover
from crnlang.model.evaluation import evaluate
from crnlang.model.network import Model

# Measured costs of one jump, in nanoseconds: in lanes for each reaction, and for the sparse
# method in all and for each rate or node that it recomputes.
_LANE_COST, _SPARSE_COST, _UPDATE_COST = 0.4, 30.0, 2.5


class Movers:
    def __init__(self, kinetics: Model, step: float | None, common_noise: bool, device: Device):
        self._model = kinetics
        self._step = step
        self._common_noise = common_noise
        self._device = device
        self._built: dict[tuple[bool, bool], Mover] = {}
        self._lockstep: dict[bool, LockstepMover] = {}

    def choose(self, still: bool, tracks: bool, cells: int, duration: float) -> Mover:
        langevin = self._model.dynamics == "langevin"
        if langevin and self._step and self._common_noise and not (tracks or self._model.events):
            if still not in self._lockstep:
                program, channels = lockstep_program(self._model, still), channels_of(self._model)
                self._lockstep[still] = LockstepMover(program, len(channels), self._step)
            if self._lockstep[still].fits(cells, duration):
                return self._lockstep[still]
        variant = still, tracks and langevin
        if variant not in self._built:
            self._built[variant] = self._build(*variant)
        return self._built[variant]

    def constants(self, mover: Mover, values: Mapping[str, Floats], middle: Floats) -> list[Floats]:
        known = {
            **values,
            schedule.MID_LEG.name: middle,
            FIXED_STEP.name: np.array(self._step or 0),
        }
        return [evaluate(constant, known) for constant in mover.constants]

    def _build(self, still: bool, tracks: bool) -> Mover:
        model = self._model
        if model.dynamics == "langevin":
            return LaneMover(langevin_program(model, still, self._step is not None, tracks))
        in_lanes = _LANE_COST * len(model.reactions)
        if in_lanes > _SPARSE_COST:
            sparse = SparseMover(model, still)
            if sparse.applies and _SPARSE_COST + _UPDATE_COST * sparse.updates_per_jump < in_lanes:
                return sparse
        return LaneMover(gillespie_program(model, still))


def movers_for(model: Model, settings: Settings) -> Movers:
    """Models that differ only in their values share their kernels."""
    kinetics = Model(
        species=tuple(replace(species, initial=0) for species in model.species),
        reactions=model.reactions,
        events=tuple(schedule.triggers_of(model)),
        dynamics=model.dynamics,
    )
    return _shared_movers(kinetics, settings.step, settings.common_noise, settings.device)


_shared_movers = lru_cache(maxsize=32)(Movers)
