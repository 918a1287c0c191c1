"""The links and topologies of a sample, and how far its chains can be trusted."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from crnlang.arrays import Floats, Ints
from crnlang.inference.sling.sampling import Sample
from crnlang.inference.sling.space import Space
from crnlang.model.network import Parameter

LARGEST_ERROR = 0.1  # The standard error of a link's probability above which chains disagree.


def link_table(space: Space, parameters: Sequence[Parameter], sample: Sample) -> pd.DataFrame:
    links = [parameters[column] for column in space.links.tolist()]
    values, signs = sample.particles[:, space.links], space.signs(sample.particles)
    only_negative = space.high[space.links] <= 0
    balance = signs.sum(axis=0)
    sign = np.where((balance < 0) | ((balance == 0) & only_negative), -1, 1)
    probability = (signs == sign).mean(axis=0)
    by_chain = chain_means(signs == sign, sample.chains)
    mean, sd = values.mean(axis=0), values.std(axis=0)
    ends = [link.indices if len(link.indices) == 2 else ("", "") for link in links]
    return pd.DataFrame(
        {
            "parameter": [link.name for link in links],
            "source": [source for source, _ in ends],
            "target": [target for _, target in ends],
            "probability": probability,
            "sign": sign,
            "mean": mean,
            "sd": sd,
            "z": np.abs(mean) / np.where(sd > 0, sd, np.inf),
            "agreement": ((by_chain > 0.5) == (probability > 0.5)).mean(axis=0),
            "error": by_chain.std(axis=0) / np.sqrt(max(len(by_chain) - 1, 1)),
        }
    )


def topology_table(
    space: Space, parameters: Sequence[Parameter], particles: Floats, distances: Floats, draws: int
) -> pd.DataFrame:
    """A row for each topology, indexed by its best particle.

    The particles after the first `draws` are rechecked designs: they come first, and have no share.
    """
    signs = space.signs(particles)
    order = np.lexsort((distances, np.arange(len(particles)) < draws))
    _, first, inverse = np.unique(signs[order], axis=0, return_index=True, return_inverse=True)
    best = order[first]
    names = [parameters[column].name for column in space.links.tolist()]
    table = pd.DataFrame(
        {
            "topology": [describe(names, row) for row in signs[best]],
            "links": np.abs(signs[best]).sum(axis=1),
            "share": np.bincount(inverse.ravel(), order < draws) / draws,
            "distance": distances[best],
        },
        index=best,
    )
    return table.sort_values(["share", "distance"], ascending=[False, True], kind="stable")


def with_values(
    table: pd.DataFrame, parameters: Sequence[Parameter], particles: Floats
) -> pd.DataFrame:
    """Append the parameters' columns. One named like a column of the table gets `_value`."""
    taken = set(table.columns)
    names = [p.name + "_value" * (p.name in taken) for p in parameters]
    values = pd.DataFrame(particles[table.index], columns=names)
    return pd.concat([table.reset_index(drop=True), values], axis=1)


def describe(names: Sequence[str], signs: Ints) -> str:
    marked = [name + "-+"[int(sign > 0)] for name, sign in zip(names, signs, strict=True) if sign]
    return " ".join(marked) or "none"


def chain_means(values: Floats, chains: Ints) -> Floats:
    members = chains == np.arange(chains.max() + 1)[:, None]
    return np.asarray(members @ values.astype(float) / members.sum(axis=1)[:, None])


def effective_draws(sample: Sample) -> Floats:
    """For each parameter, the variance of its ranks over that of their mean, judged by chain."""
    ranks = pd.DataFrame(sample.particles).rank().to_numpy()
    means = chain_means(ranks, sample.chains)
    error = means.var(axis=0) / max(len(means) - 1, 1)
    ess = np.divide(ranks.var(axis=0), error, out=np.full(len(error), np.inf), where=error > 0)
    return np.asarray(np.minimum(ess, len(ranks)))
