"""Statistics learnt from the model, for SFABC.

Near the posterior, log probabilities vary along a few functions of the outcome. The data's sums of
those functions are then nearly sufficient. Being sums over all cells, they pool every time point,
so their number follows the parameters and not the design of the experiment.
"""

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.protocols import Query
from crnlang.backends.cme.statistics import Statistics
from crnlang.inference.comparison import Comparison, Resampling, with_total

GUARDS = 2  # The last statistics, on lost mass and on the total, are the same for every cell.
_LEAST_SPREAD = 0.2  # In standard errors: a statistic that the particles barely move says little.
_MOST_STATISTICS = 40
_LEAST_VARIANCE = 0.25
_FLOOR = 1e-40


def principal_comparison(queries: list[Query], laws: Floats, weights: Floats) -> Comparison:
    """From pilot particles' `laws` on the queries' outcomes, and the particles' weights."""
    sizes = np.array([len(query.outcomes) for query in queries])
    ends = np.cumsum(sizes)
    tally = np.concatenate([query.tally for query in queries])
    cells = np.add.reduceat(tally, ends - sizes)
    typical = weights @ laws
    functions = _leading_functions(np.log(laws + _FLOOR), typical, sizes, cells)
    # A law far from the pilot's can match its statistics by chance, with mass that the data lacks.
    beyond = max(0.0, float(cells.sum() - np.repeat(cells, sizes) @ typical))
    rows = np.insert(np.column_stack([functions, 0 * tally]), ends, 0.0, axis=0)
    others = ends + np.arange(len(ends))
    rows[others, -1] = 1 / (6 + 4 * beyond)
    rows = with_total(rows, 1.0)
    statistics = Statistics(
        rows * np.repeat(cells, sizes + 1)[:, None], np.array([0, rows.shape[1]]), "max"
    )
    seen = np.delete(rows, others, axis=0)[tally > 0]
    return Comparison(
        queries, statistics, [_resampling(tally[tally > 0], seen * cells.sum())], local=True
    )


def _resampling(counts: Floats, features: Floats) -> Resampling:
    """A Dirichlet over all cells, stretched so that its covariance is the model's.

    The data's own covariance is too noisy where cells are few or the tail is heavy.
    """
    size = counts.sum()
    gaps = (features - counts @ features / size)[:, :-GUARDS]
    variances, axes = np.linalg.eigh((gaps.T * counts) @ gaps / (size * (size + 1)))
    stretchable = np.maximum(variances, _LEAST_VARIANCE)
    stretched = features.copy()
    stretched[:, :-GUARDS] += gaps @ (axes / np.sqrt(stretchable)) @ axes.T - gaps
    jitter = np.sqrt(1 - variances / stretchable)[:, None] * axes.T
    return Resampling(counts, stretched, np.pad(jitter, ((0, 0), (0, GUARDS))))


def _leading_functions(logs: Floats, typical: Floats, sizes: Ints, cells: Floats) -> Floats:
    """(outcome, function), whose sums over the cells have mean 0 and unit covariance."""
    starts = np.cumsum(sizes) - sizes
    typical = typical / np.repeat(np.add.reduceat(typical, starts) + _FLOOR, sizes)
    logs = logs - logs.mean(axis=0)
    logs -= np.repeat(np.add.reduceat(logs * typical, starts, axis=1), sizes, axis=1)
    variances, mixes = np.linalg.eigh((logs * (np.repeat(cells, sizes) * typical)) @ logs.T)
    count = min(max(int(np.sum(variances > len(logs) * _LEAST_SPREAD**2)), 1), _MOST_STATISTICS)
    return np.asarray(logs.T @ mixes[:, -count:] / np.sqrt(variances[-count:].clip(min=1e-12)))
