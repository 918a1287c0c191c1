"""The cheapest simulation that still looks like the model's: long steps, and a set burn-in.

The search simulates thousands of times, so it cannot afford steps that each cell adapts, or a
burn-in that is found by trial for each particle. Both are settled once, at a typical particle.
"""

from dataclasses import dataclass, replace

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.simulation.predictor import Predictor
from crnlang.backends.simulation.protocols import Settings
from crnlang.inference.protocols import Context
from crnlang.model.network import Model
from crnlang.model.structure import is_stationary
from crnlang.observations import Observations

MAX_EVENTS = 1_000_000  # For each cell: an exploding particle should be cheap to reject.
_FEWEST_STEPS = 50  # Up to the last time.
_HALVINGS = 6
_BURN_INS = 4.0 ** np.arange(-10, 16)
_BURN_IN_MARGIN = 3
_TRIAL_CELLS = 2048
_ALLOWED_BIAS = 0.15  # Of a mean or an SD, in SDs; the trial's own noise is a fifth of this.


@dataclass(frozen=True)
class Shortcut:
    model: Model
    data: Observations
    step: float | None = None  # Of the Langevin equation; None: each cell adapts its own.
    burn_in: float | None = None  # Stands for a steady start.

    def predictor(self, common_noise: bool = True) -> Predictor:
        model, data = self.model, self.data
        if self.burn_in:
            model = replace(model, steady_start=False)
            data = replace(data, times=np.full(len(data), self.burn_in))
        return Predictor(model, data, Settings(MAX_EVENTS, self.step, common_noise))

    def careful(self) -> "Shortcut":
        """With a quarter of the step's error."""
        return replace(self, step=self.step and self.step / 2)

    def suited_to(self, particle: Floats, context: Context) -> "Shortcut":
        """This shortcut, made as much more careful as `particle` needs."""
        shortcut = self
        if is_stationary(self.model):
            shortcut = self._with_burn_in(particle, context)
        times = self.data.times
        duration = shortcut.burn_in or (0.0 if times is None else float(times.max()))
        if self.model.dynamics != "langevin" or not duration > 0:
            return replace(shortcut, step=None)
        return shortcut._with_step(self.step or duration / _FEWEST_STEPS, particle, context)

    def _with_burn_in(self, particle: Floats, context: Context) -> "Shortcut":
        steady = Shortcut(self.model, self.data)._outline(particle, context)
        if np.isfinite(steady).all():
            for time in _BURN_INS[(self.burn_in or 0) <= _BURN_INS * _BURN_IN_MARGIN]:
                trial = Shortcut(self.model, self.data, burn_in=time)._outline(particle, context)
                if _alike(trial, steady):
                    return replace(self, burn_in=time * _BURN_IN_MARGIN)
                if not np.isfinite(trial).all():
                    break
        return replace(self, burn_in=None)

    def _with_step(self, step: float, particle: Floats, context: Context) -> "Shortcut":
        coarse = replace(self, step=step)._outline(particle, context)
        for _ in range(_HALVINGS):
            fine = replace(self, step=step / 2)._outline(particle, context)
            if _alike(coarse, fine):
                return replace(self, step=step)
            step, coarse = step / 2, fine
        return replace(self, step=None)

    def _outline(self, particle: Floats, context: Context) -> Floats:
        """The mean and the SD of each observable."""
        rows = np.arange(_TRIAL_CELLS) * len(self.data) // _TRIAL_CELLS
        stream = context.stream.child("shortcut")
        cells = self.predictor().predict(particle[None], rows, stream, context.workers)[0]
        with np.errstate(all="ignore"):
            return np.array([cells.mean(axis=0), cells.std(axis=0)])


def _alike(outline: Floats, reference: Floats) -> bool:
    allowed = _ALLOWED_BIAS * reference[1] + 1e-4 * np.abs(reference[0])
    return bool(np.isfinite(reference).all() and (np.abs(outline - reference) <= allowed).all())
