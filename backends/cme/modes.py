"""Modes of a stationary law that lie beyond a truncation, found from the rate equations.

With feedback, a mode can lie behind a valley so deep that no flux at a cap betrays it. But amounts
that start very high and follow their drift come to rest in that mode, short of the caps.
"""

import itertools
import math
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from crnlang.arrays import Bools, Floats, Ints
from crnlang.backends.cme.chain import Chain
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import names_in

FARTHEST = 1e8  # Where the descent starts: more molecules than a cell has of any one kind.
# In a step, amounts should fall to a quarter or rise some tenfold; twice that is too much.
_FALL, _RISE = 3.0, 10.0
_MOST_GROWTH = 1e4  # Of the time step.
_CALM_STEPS = 9  # In which nothing moves, though the time step grows by 20 decades or more.
_MOST_STEPS = 400
_NUDGE = 1e-6
_MOST_TERMS = 20_000  # Of the determinant that can rule feedback out.

_Influence = tuple[int, int, int]  # A reaction, a species, and the sign of its effect on the flux.


class Descent:
    """From far above the caps: along each capped species in turn, and along all at once."""

    def __init__(self, chain: Chain, start: Ints, caps: Ints, capped: Bools) -> None:
        self._chain, self._caps, self._capped = chain, caps[:, None], capped[:, None]
        self._start, self._verdicts = start, dict[tuple[_Influence, ...], bool]()
        self._free = _independent_columns(chain.changes)
        self._changes = chain.changes[:, self._free].T.astype(np.float64)
        # (species, free species): how conservation laws make the others follow.
        self._link = np.linalg.lstsq(self._changes.T, chain.changes)[0].T.round(12)
        # Where a flux ignores a species that it consumes, it must still stop at zero.
        self._fluxes = [reaction.flux for reaction in chain.reactions]
        named = [[name in names_in(flux) for name in chain.species] for flux in self._fluxes]
        self._unguarded = np.argwhere((chain.changes < 0) & ~np.array(named))

    def beyond(self, constants: Mapping[str, Floats], particles: int) -> Bools:
        """(particle, species): whether a mode lies past that cap. `constants` are (particle,)."""
        influences = self._influences(constants)
        if influences not in self._verdicts:
            self._verdicts[influences] = self._has_positive_feedback(influences)
        if not self._verdicts[influences]:
            return np.zeros((particles, len(self._caps)), dtype=np.bool_)
        owners = np.tile(np.arange(particles), len(self._starts))
        starts = np.repeat(self._starts, particles, axis=0).T
        with np.errstate(all="ignore"):
            ends = self._descend(starts, {name: c[owners] for name, c in constants.items()})
        outside = (ends > self._caps) & self._capped
        # A species whose rates are all zero stays wherever it is put, and could never get there.
        outside &= ~(outside & (ends == starts)).any(axis=0)
        return np.asarray(outside.reshape(len(starts), -1, particles).any(axis=1).T)

    @cached_property
    def _starts(self) -> Floats:
        return self._start + FARTHEST * _directions(self._chain.changes, self._capped[:, 0])

    def _influences(self, constants: Mapping[str, Floats]) -> tuple[_Influence, ...]:
        """Those of reactants, and those that any particle's rates show over a ladder of amounts."""
        chain, ladder = self._chain, np.append(0, np.geomspace(1, FARTHEST, 27))[:, None, None]
        found = {(reaction, species, 1) for reaction, species in np.argwhere(chain.needs).tolist()}
        for index, reaction in enumerate(chain.reactions):
            named = [name for name in chain.species if name in names_in(reaction.rate)]
            for name in named:
                others = dict.fromkeys(named, np.array([0.5, 30.0, 1e3, 1e6])[:, None])
                rates = evaluate(reaction.rate, {**constants, **others, name: ladder})
                with np.errstate(invalid="ignore"):
                    changes = np.diff(rates, axis=0)
                signs = (sign for sign in (1, -1) if (sign * changes > 0).any())
                found |= {(index, chain.species.index(name), sign) for sign in signs}
        return tuple(sorted(found))

    def _has_positive_feedback(self, influences: tuple[_Influence, ...]) -> bool:
        """False if the Jacobian's determinant keeps its sign, however strong each influence is.

        There is then one fixed point at most (Craciun and Feinberg 2005). Each term of the
        determinant belongs to as many influences as there are free species.
        """
        size = len(self._changes)
        if not 0 < math.comb(len(influences), size) <= _MOST_TERMS:
            return True
        reactions, species, signs = np.array(influences).T
        terms = np.array(list(itertools.combinations(range(len(influences)), size)))
        effects = np.linalg.det(-self._changes.T[reactions][terms])
        causes = np.linalg.det((signs[:, None] * self._link[species])[terms])
        return bool((effects * causes < -1e-9).any())

    def _descend(self, starts: Floats, constants: Mapping[str, Floats]) -> Floats:
        """(species, run): where each run comes to rest, or first lies under all the caps."""
        ends, runs = starts.copy(), np.arange(starts.shape[1])
        spans, calm = np.full(len(runs), np.nan), np.zeros(len(runs))
        for _ in range(_MOST_STEPS):
            if not len(runs):
                break
            amounts = ends[:, runs]
            drift, slopes = self._linearise(amounts, {n: c[runs] for n, c in constants.items()})
            if np.isnan(spans).all():
                spans = 0.1 / (
                    (np.abs(self._link @ drift) / starts.max(axis=0)).max(axis=0) + 1e-100
                )
            step = self._link @ _implicit_step(drift, slopes, spans)
            stride = self._stride(amounts, step)
            taken = (stride <= 2) & (amounts + step > -0.01).all(axis=0)
            ends[:, runs] = amounts = np.where(taken, amounts + step, amounts)
            spans *= np.where(taken, np.minimum(stride**-0.6, _MOST_GROWTH), 0.2)
            calm = np.where(taken & (stride < 1e-4), calm + 1, 0)
            going = ((amounts > self._caps) & self._capped).any(axis=0) & (calm < _CALM_STEPS)
            going &= amounts.max(axis=0) < FARTHEST**2
            runs, spans, calm = runs[going], spans[going], calm[going]
        return ends

    def _stride(self, amounts: Floats, step: Floats) -> Floats:
        """The largest change, as a share of what is aimed at. Caps stand in for smaller amounts."""
        changes = np.abs(step) / np.maximum(np.minimum(amounts, amounts + step), self._caps)
        return np.asarray((changes / np.where(step < 0, _FALL, _RISE)).max(axis=0))

    def _linearise(self, amounts: Floats, constants: Mapping[str, Floats]) -> tuple[Floats, Floats]:
        """The free species' drift (species, run), and its Jacobian (run, species, species)."""
        size, amounts = len(amounts), np.maximum(amounts, 0)
        nudges = _NUDGE * (amounts + 1e-3)
        nudged = amounts[:, None] + np.eye(size, size + 1)[..., None] * nudges[:, None]
        values = {**constants, **dict(zip(self._chain.species, nudged, strict=True))}
        fluxes = np.empty((len(self._fluxes), *nudged.shape[1:]))
        for own, flux in zip(fluxes, self._fluxes, strict=True):
            own[:] = evaluate(flux, values)
        fluxes[~((fluxes > 0) & (fluxes < np.inf))] = 0
        for reaction, species in self._unguarded:
            fluxes[reaction] *= np.minimum(nudged[species], 1)
        slopes = np.tensordot(self._changes, (fluxes[:, :-1] - fluxes[:, -1:]) / nudges, 1)
        return self._changes @ fluxes[:, -1], (self._link.T @ slopes).transpose(2, 0, 1)


def _implicit_step(drift: Floats, slopes: Floats, spans: Floats) -> Floats:
    """A linearly implicit Euler step; NaN where it is so long that it would run against growth."""
    matrices = np.eye(len(drift)) / spans[:, None, None] - slopes
    if len(drift) == 1:
        return np.where(matrices[:, 0, 0] > 0, drift / matrices[:, 0, 0], np.nan)
    sound = np.linalg.det(matrices) > 0
    step = np.full(drift.shape, np.nan)
    step[:, sound] = np.linalg.solve(matrices[sound], drift.T[sound, :, None])[..., 0].T
    return step


def _directions(changes: Ints, capped: Bools) -> Floats:
    """(direction, species): ways to raise the capped species that break no conservation law."""
    laws = np.eye(len(capped)) - np.linalg.pinv(changes) @ changes
    held = np.vstack([laws, np.eye(len(capped))[~capped]]).round(12)
    allowed = np.eye(len(capped)) - np.linalg.pinv(held, 1e-9) @ held
    found = (np.vstack([np.eye(len(capped))[capped], capped]) @ allowed).round(9)
    return np.unique(found[(found >= 0).all(axis=1) & found.any(axis=1)], axis=0)


def _independent_columns(matrix: Ints) -> Ints:
    ranks = [np.linalg.matrix_rank(matrix[:, : end + 1]) for end in range(matrix.shape[1])]
    return np.flatnonzero(np.diff(ranks, prepend=0))
