"""Exact laws of simulated amounts, and tests of samples against them. No crnlang code is used."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import expm_multiply

FALSE_ALARM = 1e-5


def generator(shape, jumps):
    """The master equation's matrix on a grid. A jump is (change, rate of the amounts)."""
    states = np.indices(shape).reshape(len(shape), -1)
    size = states.shape[1]
    flows = sparse.csr_array((size, size))
    for change, rate in jumps:
        targets = states + np.array(change)[:, None]
        inside = ((targets >= 0) & (targets < np.array(shape)[:, None])).all(axis=0)
        places = np.ravel_multi_index(targets[:, inside], shape), np.flatnonzero(inside)
        rates = (rate(*states) + np.zeros(size))[inside]
        flows = flows + sparse.csr_array((rates, places), (size, size))
    return flows - sparse.diags_array(flows.sum(axis=0))


def law_at(time, shape, jumps, start):
    """By the matrix exponential. `start` is a state, or a law on the grid."""
    if isinstance(start, tuple):
        start = np.eye(1, np.prod(shape), np.ravel_multi_index(start, shape))
    return expm_multiply(generator(shape, jumps) * time, start.ravel()).reshape(shape)


def dkw_bound(size):
    """The largest gap between distribution functions that a correct sample shows, but by rare luck.

    The Dvoretzky-Kiefer-Wolfowitz inequality holds for discrete laws too.
    """
    return np.sqrt(np.log(2 / FALSE_ALARM) / (2 * size))


def follows_counts(sample, law):
    """Whether counts follow a SciPy distribution, or an array of probabilities from zero on."""
    sample = np.asarray(sample).ravel()
    assert (sample == sample.astype(int)).all()
    seen = np.cumsum(np.bincount(sample.astype(int))) / len(sample)
    grid = np.arange(len(seen))
    exact = law.cdf(grid) if hasattr(law, "cdf") else np.cumsum(law)[grid.clip(max=len(law) - 1)]
    return np.abs(seen - exact).max() < dkw_bound(len(sample))


def follows_joint(samples, law):
    """Whether the rows of amounts follow a law on a grid, ordered by each species first in turn."""
    samples = np.minimum(np.asarray(samples).astype(int), np.array(law.shape) - 1)
    orders = [np.roll(np.arange(law.ndim), shift) for shift in range(law.ndim)]
    return all(
        follows_counts(
            np.ravel_multi_index(samples[:, order].T, law.transpose(order).shape),
            law.transpose(order).ravel(),
        )
        for order in orders
    )


def follows_density(sample, law):
    ordered = np.sort(np.asarray(sample).ravel())
    gaps = law.cdf(ordered) - (np.arange(len(ordered)) + 0.5) / len(ordered)
    return np.abs(gaps).max() < dkw_bound(len(ordered))


def has_moments(sample, mean, variance, bias=0.0):
    """Within 4.5 standard errors, and a stated bias: a share of the sd, and of the variance."""
    sample = np.asarray(sample).ravel()
    squares, margin = (sample - sample.mean()) ** 2, 4.5 / np.sqrt(len(sample))
    mean_fits = abs(sample.mean() - mean) < (margin + bias) * np.sqrt(variance)
    return mean_fits and abs(squares.mean() - variance) < margin * squares.std() + bias * variance
