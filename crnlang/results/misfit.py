"""The posterior predictive check: could the fitted model have produced this data?

Each test works on a stack whose first row is the data and whose others are simulated data sets,
and asks whether the first stands out.
"""

from collections.abc import Iterator

import numpy as np

from crnlang.arrays import Floats
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.posterior import Predictive
from crnlang.results.records import Finding
from crnlang.results.strata import strata, varying_conditions
from crnlang.results.summary import listed

_FALSE_ALARMS = 0.01  # For all the Kolmogorov-Smirnov tests of one fit together.
_LEAST_REPLICATES = 10
_LEAST_ROWS = 8
_MOST_EDGES = 128  # Distribution functions are compared at this many values.
_MOST_PAIRED = 24  # Observables whose correlations are checked.


def misfit(model: Model, data: Observations, predictive: Predictive) -> Iterator[Finding]:
    data = data.take(predictive.rows)
    stack = stacked(data, predictive.values)
    if len(stack) <= _LEAST_REPLICATES:
        if failed := len(predictive.values) + 1 - len(stack):
            yield Finding(
                "method",
                f"The fit to the data could not be checked: {failed} of {len(predictive.values)} "
                "data sets simulated from the posterior have rows that failed.",
                "Look for the cause with `crnlang simulate`, with --set at the posterior medians.",
            )
        return
    if model.dynamics == "ode":
        faults = list(_curve_faults(model, data, stack))
    else:
        faults = [*_distribution_faults(data, stack), *_correlation_faults(data.names, stack)]
    if faults:
        yield Finding(
            "misfit",
            f"The model does not fit the data: its posterior predictions miss {listed(faults)}.",
            "Its parameters may not mean what they say. See the predictive plot in report.html, "
            "then widen the priors or add what the model lacks.",
        )


def stacked(data: Observations, simulated: Floats) -> Floats:
    """(1 + replicate, row, observable): the data, then every simulation that did not fail."""
    whole = (np.isfinite(simulated) | np.isnan(data.values)).all(axis=(1, 2))
    return np.concatenate([data.values[None], simulated if whole.all() else simulated[whole]])


def ks_distances(stack: Floats) -> Floats:
    """Of each row's values from all the simulated ones together."""
    ordered = np.sort(stack, axis=1)
    edges = np.unique(ordered[0])
    edges = edges[:: 1 + len(edges) // _MOST_EDGES]
    edges = np.concatenate([edges, np.nextafter(edges, -np.inf)])  # Both sides of each step.
    below = np.array([row.searchsorted(edges, "right") for row in ordered]) / stack.shape[1]
    distances: Floats = np.abs(below - below[1:].mean(axis=0)).max(axis=1)
    return distances


def _distribution_faults(data: Observations, stack: Floats) -> Iterator[str]:
    parts = [("", np.arange(len(data)))]
    for condition in varying_conditions(data):
        parts += [(f" at {stratum.label}", stratum.rows) for stratum in strata(*condition)]
    # The Dvoretzky-Kiefer-Wolfowitz bound, which also holds for counts and for unlike rows.
    bound = np.sqrt(np.log(2 * len(parts) * len(data.names) / _FALSE_ALARMS) / 2)
    for column, name in enumerate(data.names):
        failed = []
        for where, rows in parts:
            rows = rows[~np.isnan(data.values[rows, column])]
            if len(rows) >= _LEAST_ROWS:
                distances = ks_distances(stack[:, :, column].take(rows, axis=1))
                beyond_noise = distances[0] > bound / np.sqrt(len(rows))
                # A wide posterior, as from ABC, scatters its own simulations just as far.
                if beyond_noise and np.mean(distances[1:] >= distances[0]) < 0.05:
                    failed.append((distances[0], where))
        if failed:
            distance, where = max(failed)
            yield f"the distribution of {name}{where} (KS distance {distance:.2f})"


def _correlation_faults(names: tuple[str, ...], stack: Floats) -> Iterator[str]:
    if not 1 < len(names) <= _MOST_PAIRED:
        return
    complete = stack[:, ~np.isnan(stack[0]).any(axis=1)]
    if complete.shape[1] < 4 * _LEAST_ROWS:
        return
    scores = _standardised(complete, axis=1)
    first, second = np.triu_indices(len(names), 1)
    correlations = (scores.mT @ scores / scores.shape[1])[:, first, second]
    expected = correlations[1:].mean(axis=0)
    gaps = np.abs(correlations[0] - expected)
    gaps[(gaps < 0.1) | (gaps < 4.5 * correlations[1:].std(axis=0, ddof=1))] = 0
    if gaps.any():
        worst = gaps.argmax()
        yield (
            f"the correlation of {names[first[worst]]} with {names[second[worst]]} "
            f"({correlations[0, worst]:.2f} observed, {expected[worst]:.2f} predicted)"
        )


def _curve_faults(model: Model, data: Observations, stack: Floats) -> Iterator[str]:
    """Rate equations have few rows at each time, so judge the residuals along the curve."""
    noisy = {observable.name for observable in model.measured if observable.noise}
    conditions = [column for _, column in varying_conditions(data)]
    order = np.lexsort(conditions) if conditions else np.arange(len(data))
    for column, name in enumerate(data.names):
        values = stack[:, order[~np.isnan(data.values[order, column])], column]
        if values.shape[1] < _LEAST_ROWS // 2:
            continue
        if name not in noisy:
            # Nothing says how close is close enough, so only a gross miss counts.
            if np.mean((values[0] - values[1:].mean(axis=0)) ** 2) > 0.25 * values[0].var() > 0:
                yield f"the course of {name} (they explain under 75% of its variance)"
            continue
        residuals = _standardised(values, axis=0)
        size = np.maximum(np.mean(residuals**2, axis=1), 1e-12)
        runs = np.mean(residuals[:, 1:] * residuals[:, :-1], axis=1) / size
        if _stands_out(size) and size[0] > 2 * size[1:].mean():
            yield f"{name} by more than its noise allows"
        elif _stands_out(runs):
            yield f"the course of {name} (the data lies in long runs above and below them)"


def _standardised(values: Floats, axis: int) -> Floats:
    centred = values - values.mean(axis=axis, keepdims=True)
    sd = np.sqrt(np.mean(centred**2, axis=axis, keepdims=True))
    scores: Floats = centred / np.where(sd > 0, sd, 1)
    return scores


def _stands_out(statistic: Floats) -> bool:
    simulated = statistic[1:]
    return bool(statistic[0] > max(simulated.max(), simulated.mean() + 3 * simulated.std()))
