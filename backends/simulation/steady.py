"""`start steady`: bring an ensemble to its stationary, or cyclo-stationary, law.

A fixed burn-in is wrong wherever switching is slow, so each row gets its own. Where that would be
costly, or feedback could hide a mode, a small network's start comes from the master equation.
"""

from functools import partial

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.simulation import failures, schedule
from crnlang.backends.simulation.ensemble import Ensemble
from crnlang.backends.simulation.pilot import PILOT_CELLS, Trial, run_pilot, scout
from crnlang.backends.simulation.protocols import Settings
from crnlang.backends.simulation.relaxation import Relaxation
from crnlang.backends.simulation.timeline import Journey, Timeline
from crnlang.streams import Stream

MAX_CYCLES = 20_000
_EVENTS_PER_CYCLE = 1000  # What a pilot's division costs, however few reactions fire.
_PILOT_SHARE = 10  # The limit on events over that for one stage of the pilot.
_SCOUTS_EVENTS = 2_000_000  # For one stage: far from its usual amounts a network may be very fast.
# A burn-in is costly from this many events for a cell, and this many for a row.
_COSTLY_CELL, _COSTLY_ROW = 2e3, 2e7
# The master equation is tried unasked if the amounts fit in a box this small, for a row or in all.
_SMALL_BOX, _SMALL_BOXES = 2e3, 2e5
_LARGEST_BOX = 1e7
_BATCH_ROWS, _FEW_SPECIES = 4, 10
_OPERATIONS_FOR_A_CELL = 4000  # They take about as long as a short burn-in.

UNMIXED = (
    "the steady start is uncertain: cells can stay in separate states for the whole burn-in, "
    "so the share of cells in each may depend on the initial amounts"
)


class SteadyStart:
    def __init__(self, timeline: Timeline, settings: Settings) -> None:
        self._timeline = timeline
        self._settings = settings
        self._model = model = timeline.model
        self._relaxation = Relaxation(model)
        simple = not model.division and not schedule.triggers_of(model)
        self._has_master_equation = simple and model.dynamics == "jump"

    def settle(self, ensemble: Ensemble, stream: Stream, workers: int) -> None:
        waiting = np.flatnonzero(
            ensemble.sound & ~self._draw_small(ensemble, stream.child("small"))
        )
        if len(waiting) == ensemble.shape[0]:
            self._settle_each(ensemble, stream, workers)
        elif len(waiting):
            part = ensemble.take(waiting)
            self._settle_each(part, stream, workers)
            ensemble.put(waiting, part)
            ensemble.warnings += part.warnings

    def _draw_small(self, ensemble: Ensemble, stream: Stream) -> Bools:
        """In a batch, a small master equation costs far less than any burn-in or pilot."""
        (rows, cells), species = ensemble.shape, len(ensemble.amounts)
        done, sound = np.zeros(rows, dtype=np.bool_), np.flatnonzero(ensemble.sound)
        if self._has_master_equation and len(sound) >= _BATCH_ROWS and species <= _FEW_SPECIES:
            from crnlang.backends.simulation.exact_start import draw_steady

            affordable = _OPERATIONS_FOR_A_CELL * max(cells, PILOT_CELLS)
            done[sound] = draw_steady(ensemble, sound, np.zeros(species), affordable, stream)
        return done

    def _settle_each(self, ensemble: Ensemble, stream: Stream, workers: int) -> None:
        rows, cells = ensemble.shape
        burn_in, cost, largest = self._plan_linear(ensemble)
        tried = np.isnan(burn_in).any(axis=1) & ensemble.sound
        mixed = np.ones(rows, dtype=np.bool_)
        if len(piloted := np.flatnonzero(tried)):
            trial = self._try(ensemble, piloted, stream, workers)
            burn_in[tried], cost[tried] = trial.burn_in[:, None], trial.cost
            largest[tried], mixed[tried] = trial.largest, trial.mixed

        box = np.exp(np.log1p(np.abs(largest)).sum(axis=1).clip(max=100))
        costly = (cost > _COSTLY_CELL) & (cost * max(cells, PILOT_CELLS) > _COSTLY_ROW)
        costly |= cost > self._settings.max_events / 4
        small = tried & ((box < _SMALL_BOX) | (box * rows < _SMALL_BOXES))
        wanted = small | ((costly | ~mixed) & (box < _LARGEST_BOX))
        exact = self._draw_exactly(ensemble, wanted & ensemble.sound, largest, stream.child("law"))
        if (~mixed & ~exact & ensemble.sound).any():
            ensemble.warnings.append(UNMIXED)

        burn_in[exact | ~ensemble.sound] = 0
        if self._settings.common_noise:  # Nearby rows must meet the same noise at the same times.
            burn_in = np.where(burn_in > 0, 2.0 ** np.frexp(burn_in)[1], 0.0)
        self._burn(self._settings.max_events, workers, ensemble, burn_in, stream.child("burn-in"))

    def _try(self, ensemble: Ensemble, rows: Ints, stream: Stream, workers: int) -> Trial:
        limit = self._settings.max_events // _PILOT_SHARE
        burn = partial(self._burn, limit, workers)
        trial = run_pilot(ensemble, rows, self._relaxation, burn, stream)
        # In a batch, scouts would cost many times the run itself.
        if self._relaxation.is_linear or ensemble.shape[0] >= _BATCH_ROWS or ensemble.failures:
            return trial
        burn = partial(self._burn, min(limit, _SCOUTS_EVENTS), workers)
        return scout(ensemble, rows, trial, self._relaxation, burn, stream.child("scouts"))

    def _plan_linear(self, ensemble: Ensemble) -> tuple[Floats, Floats, Floats]:
        """The burn-in (NaN where only a pilot can tell), its cost, and the likely top amounts."""
        rows, relaxation = ensemble.shape[0], self._relaxation
        if not relaxation.is_linear:
            return (
                np.full((rows, 1), np.nan),
                np.zeros(rows),
                np.zeros((rows, len(ensemble.amounts))),
            )
        burn_in, means = relaxation.of_linear(ensemble)
        rates = relaxation.mean_rates(
            relaxation.values(ensemble.constants, means.T[..., None]), rows
        )
        return burn_in, burn_in.mean(axis=1) * np.abs(rates).sum(axis=1), 2 * np.abs(means)

    def _draw_exactly(
        self, ensemble: Ensemble, wanted: Bools, largest: Floats, stream: Stream
    ) -> Bools:
        done = np.zeros_like(wanted)
        if self._has_master_equation and wanted.any():
            from crnlang.backends.simulation.exact_start import draw_steady

            for row in np.flatnonzero(wanted).tolist():
                own = stream if ensemble.common_noise else stream.child(row)
                done[row] = draw_steady(ensemble, np.array([row]), largest[row], np.inf, own)[0]
        return done

    def _burn(
        self, max_events: int, workers: int, ensemble: Ensemble, duration: Floats, stream: Stream
    ) -> Floats:
        """Let `duration` pass, or whole cycles that cover it. Returns each row's mean events."""
        duration = duration.reshape(ensemble.shape[0], -1)
        if not self._model.division:
            journey = self._journey(ensemble, max_events, workers)
            if duration.any():
                self._timeline.hold(journey, duration, stream)
            return journey.spent()
        with np.errstate(all="ignore"):
            period = ensemble.evaluate(self._model.division.period)
            cycles = np.ceil(duration / period - 1e-9).max(axis=1)
        ensemble.fail(
            (cycles > MAX_CYCLES)[:, None], partial(failures.no_steady_state, self._model)
        )
        spent, cycle = np.zeros(len(cycles)), 0
        while len(rows := np.flatnonzero((cycles > cycle) & ensemble.sound)):
            # Rows that are done drop out, so that one slow row does not hold up the batch.
            part, last = ensemble.take(rows), int(cycles[rows].min())
            journey = self._journey(part, max_events, workers)
            for number in range(cycle, last):
                period = part.evaluate(self._model.division.period)
                self._timeline.follow(journey, period, stream.child(number))
                part.divide(stream.child(number, "division"))
            ensemble.put(rows, part)
            spent[rows] += journey.spent()
            spent[rows] += _EVENTS_PER_CYCLE * (last - cycle)
            cycle = last
        return spent

    def _journey(self, ensemble: Ensemble, max_events: int, workers: int) -> Journey:
        journey = Journey(ensemble, max_events, workers)
        journey.explain_limit = partial(failures.no_steady_state, self._model, limit=max_events)
        return journey
