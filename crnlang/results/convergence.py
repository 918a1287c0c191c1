"""Did the sampler finish its job? Effective draws, agreement of chains, settled quantiles."""

from collections.abc import Iterator, Sequence

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.posterior import Generation, Posterior
from crnlang.results.cards import Unknown
from crnlang.results.records import Finding
from crnlang.results.summary import listed, number

LEAST_ESS = 100  # Below it, the ends of a 95% interval rest on two or three draws.
_MOST_RHAT = 1.1
_MOST_SHIFT = 0.15  # Of a quartile in one generation, in interquartile ranges, beyond noise.
_NEAR_TARGET = 1.5  # A tolerance within this factor of the method's own target is low enough.
_TELLING_STEP = 1.3  # Quartiles hardly move over a smaller step in tolerance, settled or not.


def too_few_draws(posterior: Posterior, unknowns: Sequence[Unknown]) -> Iterator[Finding]:
    # A link that is nearly always absent has few distinct values, and needs no more.
    short = [(e, u.name) for e, u in zip(posterior.ess, unknowns, strict=True) if not u.sparse]
    short = [(ess, name) for ess, name in short if ess < LEAST_ESS]
    if short:
        yield Finding(
            "ess",
            f"Too few effective draws of {listed([name for _, name in short])} "
            f"(ESS {min(short)[0]:.0f}; intervals need {LEAST_ESS}).",
            "Raise --draws, or any limit set by --max-evaluations or --max-time.",
        )


def chains_disagree(posterior: Posterior) -> Iterator[Finding]:
    # A method that reports links judges its own chains, link by link.
    if posterior.chains is None or "links" in posterior.tables:
        return
    _, chains, lengths = np.unique(posterior.chains, return_inverse=True, return_counts=True)
    if len(lengths) < 2 or lengths.min() < 2:
        return
    columns = zip(posterior.names, posterior.draws.T, strict=True)
    split = [name for name, values in columns if _disagree(values, chains, lengths)]
    if split:
        yield Finding(
            "chains",
            f"The {len(lengths)} chains disagree about {listed(split)}, so they have not "
            "explored the whole posterior.",
            "Raise --draws or --max-evaluations, and rely only on what the chains share.",
        )


def _disagree(values: Floats, chains: Ints, lengths: Ints) -> bool:
    """By R-hat on ranks (Vehtari et al. 2021), which heavy tails cannot mask."""
    ranks = np.searchsorted(np.sort(values), values).astype(np.float64)
    means = np.bincount(chains, ranks) / lengths
    within = np.mean((ranks - means[chains]) ** 2)
    return bool(within + means.var(ddof=1) > _MOST_RHAT**2 * within)


def still_moving(generations: Sequence[Generation]) -> Bools:
    """For each parameter, whether the last fall in tolerance moved a quartile beyond noise."""
    after = generations[-1]
    earlier = [g for g in generations if g.level > _TELLING_STEP * after.level]
    before = earlier[-1] if earlier else generations[0]
    quartiles = np.array([before.quantiles, after.quantiles])
    # The upper quartile of a rate that spans decades is noisy on a linear scale.
    positive = (quartiles > 0).all(axis=(0, 1))
    quartiles[..., positive] = np.log(quartiles[..., positive])
    spread = quartiles[1, 2] - quartiles[1, 0]
    # A quartile's standard error is about one interquartile range over the root of the ESS.
    noise = 3 * np.sqrt(1 / max(before.ess, 1) + 1 / max(after.ess, 1))
    shift = np.abs(quartiles[1] - quartiles[0]).max(axis=0)
    return np.asarray((spread > 0) & (shift > (_MOST_SHIFT + noise) * spread))


def unsettled(posterior: Posterior, unknowns: Sequence[Unknown]) -> Iterator[Finding]:
    generations, tolerance = posterior.generations, posterior.tolerance
    if tolerance is None:
        if generations and generations[-1].level < 1:
            yield Finding(
                "unsettled",
                "The run stopped before its quantiles settled, with the likelihood at power "
                f"{number(generations[-1].level)} of 1, so the intervals are too wide.",
                "Raise --max-evaluations or --max-time.",
            )
    elif sign := _sign_of_stopping_early(posterior, tolerance, unknowns):
        yield Finding(
            "unsettled",
            f"The run stopped at tolerance {number(tolerance)}, before its quantiles settled: "
            f"{sign}. The intervals are probably too wide.",
            "End --tolerance lower or leave it out, or raise --max-evaluations or --max-time.",
        )


def _sign_of_stopping_early(
    posterior: Posterior, tolerance: float, unknowns: Sequence[Unknown]
) -> str:
    generations, target = posterior.generations, posterior.target_tolerance
    if target is not None and tolerance <= _NEAR_TARGET * target:
        return ""
    if len(generations) > 1 and (moving := still_moving(generations)).any():
        names = [name for name, moves in zip(posterior.names, moving, strict=True) if moves]
        return f"those of {listed(names)} were still moving with the tolerance"
    # Quartiles also stand still while the tolerance is too high to exclude much.
    if target is not None and (len(generations) < 2 or _near_the_prior(generations[-1], unknowns)):
        return f"they are still expected to move until it nears {number(target)}"
    return ""


def _near_the_prior(generation: Generation, unknowns: Sequence[Unknown]) -> bool:
    columns = zip(unknowns, generation.quantiles.T, strict=True)
    return all(
        np.ptp(u.prior_share_below(quartiles)) > 0.2 for u, quartiles in columns if not u.sparse
    )
