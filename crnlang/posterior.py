"""What a method returns for one model and one data set. It is plain arrays, and pickles."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from crnlang.arrays import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Generation:
    """One population of a sequential sampler."""

    level: float  # The tolerance; for the exact method, the likelihood's power, which ends at 1.
    evaluations: int  # So far.
    ess: float
    quantiles: Floats  # (3, parameter): the quartiles.


@dataclass(frozen=True)
class Predictive:
    """Data sets simulated at posterior draws, under the times and inputs of some observed rows."""

    rows: Ints  # All rows of the observations or, where they are many, a random subset.
    values: Floats  # (replicate, row, observable)


@dataclass(frozen=True)
class Posterior:
    names: tuple[str, ...]  # Of `Model.fitted`.
    draws: Floats  # (draw, name), equally weighted. No rows for a model that died out in selection.
    ess: Floats  # (name,). A repeated particle counts once.
    evaluations: int = 0
    log_evidence: float | None = None  # Of the rows as listed, where the method gives it.
    log_support: float = 0.0  # The log of the model's probability, up to a shared constant.
    tolerance: float | None = None
    target_tolerance: float | None = None  # The method's own last one: a lower changes little.
    generations: tuple[Generation, ...] = ()
    chains: Ints | None = None  # The chain of each draw, from a method that runs several.
    predictive: Predictive | None = None
    warnings: tuple[str, ...] = ()  # What only the method can know, in plain words, with the cure.
    counts: Mapping[str, int] = field(default_factory=dict)  # Such as failed simulations.
    tables: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)  # "links", "topologies".
