"""Networks whose posteriors are known: a law from outside crnlang, integrated on a grid."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special, stats
from scipy.interpolate import RectBivariateSpline

import crnlang
from support.master_equation import stationary_law

TOP = 90  # Laws are given on the counts 0 to TOP - 1.
CELLS = 300
COUNTS = np.arange(TOP)


def ks_distance(draws, grid, cdf):
    """The largest gap between the draws' distribution function and a reference on a grid."""
    return np.abs(np.searchsorted(np.sort(draws), grid, side="right") / len(draws) - cdf).max()


@dataclass(frozen=True)
class KnownAnswer:
    """Parameters `a` and `b` have log-uniform priors from a quarter to four times the truth."""

    network: str
    truth: tuple[float, float]
    law: Callable

    @cached_property
    def model(self):
        priors = zip("ab", self.truth, strict=True)
        lines = [f"param {name} = {k} ~ loguniform({k / 4}, {k * 4})" for name, k in priors]
        return crnlang.parse("\n".join([*lines, "start steady", *self.network.split("; ")]))

    @cached_property
    def counts(self):
        law = self.law(*self.truth)
        return np.random.default_rng(11).choice(len(law), CELLS, p=law / law.sum())

    @cached_property
    def _posterior(self):
        """Grids of the two logarithms, and the likelihood times the prior mass of each cell."""
        axes = [np.log([k / 4, k * 4]) for k in self.truth]
        for _ in range(2):  # Once over the prior, then over the box that holds the mass.
            coarse = [np.linspace(axis[0], axis[-1], 12) for axis in axes]
            logs = [
                [np.log(self.law(a, b)[self.counts] + 1e-300).sum() for b in np.exp(coarse[1])]
                for a in np.exp(coarse[0])
            ]
            edges = [np.linspace(axis[0], axis[-1], 401) for axis in axes]
            fine = RectBivariateSpline(*coarse, logs, kx=5, ky=5)(
                *((e[1:] + e[:-1]) / 2 for e in edges)
            )
            held = fine > fine.max() - 14
            spans = [np.flatnonzero(held.any(axis=1)), np.flatnonzero(held.any(axis=0))]
            axes = [edge[[span[0], span[-1] + 1]] for edge, span in zip(edges, spans, strict=True)]
        return edges, fine + sum(np.log((edge[1] - edge[0]) / np.log(16)) for edge in edges)

    @property
    def log_evidence(self):
        return special.logsumexp(self._posterior[1])

    def ks(self, draws):
        """The mean over `a` and `b`, for a table of draws."""
        edges, logs = self._posterior
        mass = special.softmax(logs)
        marginals = zip("ab", edges, (mass.sum(axis=1), mass.sum(axis=0)), strict=True)
        return np.mean([ks_distance(np.log(draws[n]), e[1:], m.cumsum()) for n, e, m in marginals])


def beta_poisson(on, off, made, counts=COUNTS):
    """The telegraph model's stationary law (Peccoud and Ycart 1995), with decay at rate 1."""
    ratio = special.betaln(on + counts, off) - special.betaln(on, off)
    return (
        stats.poisson.pmf(counts, made)
        * np.exp(ratio)
        * special.hyp1f1(off, on + off + counts, made)
    )


def _feedback(a, b):
    births = a + b * COUNTS[:-1] ** 2 / (36 + COUNTS[:-1] ** 2)
    return special.softmax(np.append(0, np.cumsum(np.log(births / COUNTS[1:]))))


def _dimerisation(a, b):
    """Complex balance makes monomers and dimers independent Poisson counts."""
    pairs = np.zeros(TOP)
    pairs[::2] = stats.poisson.pmf(COUNTS[: TOP // 2], b * a**2 / 2)
    return np.convolve(stats.poisson.pmf(COUNTS, a), pairs)[:TOP]


def _three_states(a, b):
    jumps = [
        ((1, 0), lambda g, m: a * (g == 0) + 2 * (g == 1)),
        ((-2, 0), lambda g, m: 1.0 * (g == 2)),
        ((0, 1), lambda g, m: b * (g == 2)),
        ((0, -1), lambda g, m: m),
    ]
    return stationary_law((3, TOP), jumps).sum(axis=0)


def _bursts(a, b):
    """The flux across each count balances: `n p(n) = b p(n-1) + a (p(n-1) + ... + p(n-5))`."""
    law = [1.0]
    for n in range(1, TOP):
        law.append((b * law[-1] + a * sum(law[-5:])) / n)
    return np.array(law) / sum(law)


def _hidden_protein(a, b):
    jumps = [
        ((1, 0), lambda m, p: a / (1 + p / 2)),
        ((-1, 0), lambda m, p: m),
        ((0, 1), lambda m, p: b * m),
        ((0, -1), lambda m, p: 2 * p),
    ]
    return stationary_law((36, 36), jumps).sum(axis=1)


KNOWN_ANSWERS = {
    "birth-death": KnownAnswer(
        "species X; 0 -> X @ a; X -> 0 @ b", (8, 1), lambda a, b: stats.poisson.pmf(COUNTS, a / b)
    ),
    "feedback": KnownAnswer(
        "species X; 0 => X @ a + b * hill(X, 6, 2); X -> 0 @ 1", (1, 10), _feedback
    ),
    "dimerisation": KnownAnswer(
        "species A, D; 0 <-> A @ a, 1; 2 A <-> D @ b, 1; observe n = A + 2 * D",
        (2, 0.5),
        _dimerisation,
    ),
    "three-state promoter": KnownAnswer(
        "species G0 = 1, G1, G2, M; G0 -> G1 @ a; G1 -> G2 @ 2; G2 -> G0 @ 1; "
        "G2 -> G2 + M @ b; M -> 0 @ 1; observe n = M",
        (0.7, 12),
        _three_states,
    ),
    "bursts": KnownAnswer("species X; 0 -> 5 X @ a; 0 -> X @ b; X -> 0 @ 1", (1, 2), _bursts),
    "hidden protein": KnownAnswer(
        "species M, P; 0 => M @ a / (1 + P / 2); M -> 0 @ 1; "
        "M -> M + P @ b; P -> 0 @ 2; observe n = M",
        (6, 0.8),
        _hidden_protein,
    ),
}
