"""The parts of a fit. They are plain data: they pickle, and they are what gets saved."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from typing import Any, Literal

import numpy as np

from crnlang.arrays import Floats
from crnlang.model.network import Model
from crnlang.observations import Observations
from crnlang.posterior import Posterior
from crnlang.results.cards import ModelCard

IN_CONTENTION = 0.05  # The least probability of a model that is taken seriously.
_RECORDED_PACKAGES = ("crnlang", "numpy", "scipy", "numba", "sympy", "pandas", "ortools")

Kind = Literal[
    "method", "ess", "chains", "unsettled", "bound", "uninformed", "combination", "misfit"
]


@dataclass(frozen=True)
class Finding:
    """One reason to doubt a posterior, in plain words, and what to do about it."""

    kind: Kind
    problem: str
    advice: str = ""
    names: tuple[str, ...] = ()  # The parameters and reports that the priors decide, if any.

    def __str__(self) -> str:
        return f"{self.problem} {self.advice}".strip()


@dataclass(frozen=True)
class Estimate:
    """One model fitted to one data set."""

    posterior: Posterior  # With a column for each report after those of the parameters.
    statistics: Floats  # (name, statistic): see `summary.STATISTICS`. No rows without draws.
    probability: float = 1.0
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """What became of one gene in one group of cells."""

    gene: str | None = None
    group: str | None = None
    status: Literal["ok", "skipped", "failed"] = "ok"
    reason: str = ""  # Why it was skipped, or failed.
    method: str = ""
    data: Observations | None = None
    estimates: tuple[Estimate, ...] = ()  # One for each of the run's models, if `ok`.

    @property
    def best(self) -> int:
        """The index of the most probable model."""
        return max(range(len(self.estimates)), key=lambda i: self.estimates[i].probability)


@dataclass(frozen=True)
class Run:
    """What was asked for: everything that decides the result."""

    models: tuple[ModelCard, ...]
    seed: int
    options: Mapping[str, Any] = field(default_factory=dict)
    data_hash: str | None = None
    many_genes: bool = False
    versions: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        models: Sequence[Model],
        *,
        seed: int,
        options: Mapping[str, Any],
        data_hash: str | None,
        many_genes: bool = False,
    ) -> "Run":
        cards = tuple(map(ModelCard.of, models))
        return cls(cards, int(seed), as_json(options), data_hash, many_genes, _versions())

    @cached_property
    def identity(self) -> str:
        """Equal for two runs only if one may resume or replace the other."""
        models = [(m.name, m.text, [(u.name, u.prior) for u in m.unknowns]) for m in self.models]
        asked = (models, self.seed, self.options, self.data_hash, self.versions.get("crnlang"))
        return hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()


def as_json(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings as they will read back from a file: lists, numbers and text."""
    plain: dict[str, Any] = json.loads(json.dumps(dict(settings), default=_plain))
    return plain


def _plain(value: object) -> object:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


@cache
def _versions() -> dict[str, str]:
    return {package: version(package) for package in _RECORDED_PACKAGES}
