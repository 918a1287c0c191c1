"""The simulators' accuracy, with samples large enough to show an error of a few parts in 1,000."""

import numpy as np
import pytest
from scipy import stats

from support.master_equation import random_network, stationary_law
from support.simulated import dkw_bound, follows_joint, has_moments, law_at

pytestmark = pytest.mark.study

CELLS = 1_000_000


def test_gillespie_on_random_networks(simulate):
    gaps = []
    for seed in range(100, 112):
        text, jumps = random_network(np.random.default_rng(seed))
        cells = simulate(text.replace("start steady", ""), times=2, species=True, cells=CELLS)
        law = law_at(2, (2, 45, 25), jumps, (0, 0, 0))
        assert follows_joint(cells[["On", "X", "Y"]], law)
        seen = np.bincount(cells.X, minlength=45) / CELLS
        gaps.append(np.abs(np.cumsum(seen - law.sum(axis=(0, 2)))).max())
    print(f"\n12 networks: largest KS {max(gaps):.5f}; chance allows {dkw_bound(CELLS):.5f}")


def test_burn_in_on_random_networks(simulate):
    for seed in range(200, 206):
        text, jumps = random_network(np.random.default_rng(seed))
        text += "\nwhen X > 1000: X = 0"  # Never fires, but rules out the master equation.
        cells = simulate(text, species=True, cells=CELLS // 5)
        assert follows_joint(cells[["On", "X", "Y"]], stationary_law((2, 50, 30), jumps))
    print(f"\n6 steady starts by burn-in: KS below {dkw_bound(CELLS // 5):.4f}")


def test_the_bias_of_the_default_langevin_step(simulate):
    text = "species X = 50; param k = 1; 0 -> X @ k; X -> 0 @ 1; dynamics langevin"
    for k, time in [(100, 0.5), (100, 8), (1e4, 1), (1e4, 3), (1e6, 1)]:
        amounts, left = simulate(text, times=time, set={"k": k}, cells=CELLS).X, np.exp(-time)
        mean, variance = 50 * left + k * (1 - left), (k + 50 * left) * (1 - left)
        print(
            f"\nbirth {k:g}, t = {time}: mean off by {(amounts.mean() - mean) / variance**0.5:.4f} "
            f"sd, variance by {amounts.var() / variance - 1:.2%}, skew {stats.skew(amounts):.3f}",
            end="",
        )
        assert has_moments(amounts, mean, variance, bias=0.01)
