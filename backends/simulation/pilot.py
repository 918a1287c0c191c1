"""Find a burn-in by trial, for networks whose Jacobian alone does not tell how they settle.

A few cells run for doubling times, until they have stopped drifting and have forgotten where they
were. Growth that never stops is reported as the lack of a stationary law.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.simulation import failures
from crnlang.backends.simulation.ensemble import Ensemble
from crnlang.backends.simulation.relaxation import Relaxation
from crnlang.streams import Stream

PILOT_CELLS = 128
PATIENCE = 200_000  # Events a cell, after which waiting for a memory to fade is given up.
_MAX_DOUBLINGS = 48
_SIGMAS = 4.0  # For both tests: a false alarm only costs one more doubling.
_MARGIN = 4  # The burn-in over the time that the pilot took.
_LONG_PAST = 64  # Time scales of the Jacobian.
# Scouts start at up to this many times a pilot's largest amount, or this many molecules in all.
_SCOUTS_REACH, _SCOUTS_MOLECULES = 30, 1e5

# Lets a duration pass for each row, and returns the events that its average cell spent.
Burn = Callable[[Ensemble, Floats, Stream], Floats]


@dataclass(frozen=True)
class Trial:
    """For each row of the ensemble that was tried."""

    burn_in: Floats
    cost: Floats  # Of that burn-in, in events a cell.
    largest: Floats  # (row, species)
    mixed: Bools  # False where cells still remembered their past at the end.


def run_pilot(
    ensemble: Ensemble, rows: Ints, relaxation: Relaxation, burn: Burn, stream: Stream
) -> Trial:
    """Rows that do not settle are failed in `ensemble`."""
    model, count = ensemble.model, len(rows)
    pilot = _pilot_cells(ensemble, rows)
    alike = all(column.shape[1] == 1 for column in pilot.constants.values())
    start = pilot.amounts.mean(axis=2).T
    trial = Trial(np.zeros(count), np.zeros(count), start.copy(), np.ones(count, dtype=np.bool_))
    elapsed, spent, waiting = np.zeros(count), np.zeros(count), np.arange(count)
    stage = _first_stage(pilot, relaxation)
    for doubling in range(_MAX_DOUBLINGS):
        before = pilot.amounts.copy()
        spent[waiting] += burn(pilot, stage, stream.child(doubling))
        elapsed[waiting] += stage
        time_scale, least, by_jacobian = relaxation.of_pilot(pilot, start[waiting])
        burn_in = np.maximum(_MARGIN * elapsed[waiting], by_jacobian)
        trial.burn_in[waiting] = burn_in
        trial.cost[waiting] = burn_in * spent[waiting] / elapsed[waiting]
        trial.largest[waiting] = pilot.amounts.max(axis=2).T

        drifts, remembers = _compare(before, pilot.amounts)
        remembers &= alike  # Cells with different inputs stay different for ever.
        tired = spent[waiting] > PATIENCE
        long_past = stage > _LONG_PAST * time_scale
        last = doubling == _MAX_DOUBLINGS - 1
        endless = drifts & ((tired & long_past) | last)
        pilot.fail(endless[:, None], partial(failures.no_steady_state, model), -1.0)
        frozen = ~relaxation.mean_rates(
            relaxation.values(pilot.constants, pilot.amounts), len(stage)
        ).any(axis=1)
        trial.mixed[waiting] = ~remembers | frozen
        calm = ~drifts & (doubling > 0) & ((stage >= least) | last)
        done = calm & (tired | last | ((stage >= time_scale) & trial.mixed[waiting]))
        ensemble.failures |= {int(rows[waiting[row]]): why for row, why in pilot.failures.items()}
        done[list(pilot.failures)] = True
        if done.all():
            break
        going = np.flatnonzero(~done)
        pilot, waiting = pilot.take(going), waiting[going]
        stage = elapsed[waiting]
    return trial


def scout(
    ensemble: Ensemble, rows: Ints, trial: Trial, relaxation: Relaxation, burn: Burn, stream: Stream
) -> Trial:
    """`trial`, corrected by a second whose cells start far apart.

    A mode behind a deep valley is one that no cell finds by itself. Cells that start beyond the
    valley stay there, and so never mix with the others.
    """
    scouts, rng = _pilot_cells(ensemble, rows), stream.generator()
    # A species that was never made, or whose total is conserved, must stay as it is.
    free = (trial.largest.T > 0) & relaxation.unconserved[:, None]
    reach = np.maximum(_SCOUTS_REACH * trial.largest.max(axis=1), _SCOUTS_MOLECULES / len(free))
    heights = rng.random(scouts.amounts.shape)
    heights[..., ::2] = heights[:1, :, ::2]  # Some modes need every species to be high at once.
    scattered = np.floor(reach[:, None] ** heights) - 1
    np.copyto(scouts.amounts, scattered, where=free[..., None] & (np.arange(PILOT_CELLS) % 4 < 3))
    found = run_pilot(scouts, np.arange(len(rows)), relaxation, burn, stream)
    apart = ~found.mixed & scouts.sound
    largest = np.maximum(trial.largest, apart[:, None] * found.largest)
    return replace(trial, largest=largest, mixed=trial.mixed & ~apart)


def _pilot_cells(ensemble: Ensemble, rows: Ints) -> Ensemble:
    return ensemble.take(rows, np.linspace(0, ensemble.shape[1] - 1, PILOT_CELLS).astype(np.int64))


def _first_stage(pilot: Ensemble, relaxation: Relaxation) -> Floats:
    """One cycle, or the time that a few events take."""
    rows = pilot.shape[0]
    if pilot.model.division:
        return np.broadcast_to(pilot.evaluate(pilot.model.division.period).max(axis=1), rows)
    rates = relaxation.mean_rates(relaxation.values(pilot.constants, pilot.amounts), rows)
    total = np.abs(rates).sum(axis=1)
    return np.asarray(16 / np.where(total > 0, total, 1.0))


def _compare(before: Floats, after: Floats) -> tuple[Bools, Bools]:
    """For each row: whether a mean or a spread has changed, and whether the two are correlated."""
    with np.errstate(all="ignore"):
        old, new = (x - x.mean(axis=2, keepdims=True) for x in (before, after))
        drifts = np.zeros(before.shape[1], dtype=np.bool_)
        for change in (after - before, np.abs(new) - np.abs(old)):
            error = change.std(axis=2) / np.sqrt(PILOT_CELLS) + 1e-9 * np.abs(after).max(axis=2)
            drifts |= (np.abs(change.mean(axis=2)) > _SIGMAS * error).any(axis=0)
        spread = old.std(axis=2) * new.std(axis=2)
        correlation = np.where(spread > 1e-12, (old * new).mean(axis=2) / spread, 0.0)
    return drifts, (np.abs(correlation) > _SIGMAS / np.sqrt(PILOT_CELLS)).any(axis=0)
