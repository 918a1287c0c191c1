"""The field's usual point estimate for the telegraph model, by the method that txburst uses."""

import numpy as np
from scipy import optimize, special, stats


def point_estimate(counts: np.ndarray) -> np.ndarray:
    """(k_on, k_off, k_syn) by L-BFGS-B on the Beta-Poisson likelihood, from a moment estimate."""

    def loss(rates: np.ndarray) -> float:
        on, off, made = rates
        nodes, weights = special.roots_jacobi(50, off - 1, on - 1)
        mixture = stats.poisson.pmf(counts[:, None], made * (1 + nodes) / 2) @ weights
        return -np.log(mixture / weights.sum() + 1e-10).sum()

    bounds = ((1e-3, 1e3), (1e-3, 1e3), (1, 1e4))
    with np.errstate(all="ignore"):
        start = _from_moments(counts)
        if not (start > 0).all():
            start = np.full(3, 10.0)
        start = start.clip(*np.transpose(bounds))
        try:
            return optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds).x
        except ValueError:  # The quadrature overflowed; txburst also gives such a gene up.
            return np.full(3, np.nan)


def _from_moments(counts: np.ndarray) -> np.ndarray:
    """From the ratios of the first three factorial moments (Peccoud and Ycart 1995)."""
    moments = np.cumprod([counts, counts - 1, counts - 2], axis=0).mean(axis=1)
    r1, r2, r3 = moments / [1, *moments[:2]]
    cross, bend = r1 * r2 - 2 * r1 * r3 + r2 * r3, r1 - 2 * r2 + r3
    on = 2 * r1 * (r3 - r2) / cross
    off = 2 * (r2 - r1) * (r1 - r3) * (r3 - r2) / (cross * bend)
    return np.array([on, off, -cross / bend])
