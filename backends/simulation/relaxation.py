"""How long a network takes to forget its start, judged from the Jacobian of its mean drift."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crnlang.arrays import Bools, Floats
from crnlang.backends.simulation.diffusion import is_affine
from crnlang.backends.simulation.ensemble import Ensemble
from crnlang.backends.simulation.schedule import JUST_BEFORE_ZERO, triggers_of, without_steps
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import names_in, symbol
from crnlang.model.network import Model, Reaction
from crnlang.model.structure import stoichiometry

# A burn-in shrinks the distance from the stationary mean to exp(-7), a thousandth of a molecule.
LIFETIMES = 7.0
_NULL = 1e-13  # A rate this far below the fastest is rounding.
_PHASES = 16  # Over which rates are averaged in a cell cycle.

Values = Mapping[str, ArrayLike]


class Relaxation:
    def __init__(self, model: Model) -> None:
        self._model = model
        names = model.species_names
        self._rates = [replace(r, rate=without_steps(r.rate)).propensity for r in model.reactions]
        self._changes = stoichiometry(model).astype(np.float64)
        self._slopes = [
            (number, names.index(name), rate.diff(symbol(name)))
            for number, rate in enumerate(self._rates)
            for name in sorted(names_in(rate).intersection(names))
        ]
        self._divided = [names.index(n) for n in (model.division.species if model.division else ())]
        # The directions in which the state can move; the others are conserved.
        directions = np.hstack([self._changes, np.eye(len(names))[:, self._divided]])
        basis, sizes, _ = np.linalg.svd(directions, full_matrices=False)
        self._basis = basis[:, sizes > 1e-9]
        self.unconserved: Bools = (self._basis**2).sum(axis=1) > 1 - 1e-9
        self._coupled, self._depth = self._feedback_and_depth()
        eventful = triggers_of(model) or (model.division and model.events)
        self.is_linear = not eventful and all(_is_linear(r, names) for r in model.reactions)

    def of_linear(self, ensemble: Ensemble) -> tuple[Floats, Floats]:
        """The burn-in as (row|1, cell|1), NaN where a mode does not decay, and the mean amounts.

        The moments of a linear network obey linear equations, so the Jacobian tells all.
        """
        rows, size = ensemble.shape[0], len(self._model.species)
        start = ensemble.amounts.mean(axis=2).T
        values = self.values(ensemble.constants, start.T[..., None])
        modes = self._modes(self._jacobian(values, feedback_only=True))
        decays = -modes.real > _NULL * np.abs(modes).max(axis=-1, keepdims=True, initial=0)
        settles = np.broadcast_to(decays.all(axis=(1, 2)), rows)
        jacobian = np.broadcast_to(self._jacobian(values, averaged=True)[:, 0], (rows, size, size))
        reduced = self._basis.T @ jacobian @ self._basis
        reduced[~settles] = np.eye(reduced.shape[-1])
        drift = self.mean_rates(values, rows) @ self._changes.T - self._dilution(values) * start
        shift = (np.linalg.pinv(reduced, rcond=0) @ (-drift @ self._basis)[..., None])[..., 0]
        shift = shift @ self._basis.T
        lifetimes = 1 / np.where(decays, -modes.real, np.nan)
        distance = np.abs(shift).max(axis=1, initial=0)[:, None]
        return self._burn_in(lifetimes, distance), start + shift

    def of_pilot(self, pilot: Ensemble, start: Floats) -> tuple[Floats, Floats, Floats]:
        """For each row: the slowest time scale, the least time to watch for, and a burn-in."""
        rows, values = pilot.shape[0], self.values(pilot.constants, pilot.amounts)
        jacobian = self._jacobian(values, averaged=True)
        speeds = np.abs(self._modes(jacobian))
        moving = speeds > _NULL * speeds.max(axis=-1, keepdims=True, initial=0)
        lifetimes = 1 / np.where(moving, speeds, np.inf)
        distance = np.abs(pilot.amounts.mean(axis=2).T - start).max(axis=1, initial=0)[:, None]
        slowest = lifetimes.max(axis=-1, initial=0)[:, 0]
        # A species that nothing holds back must be seen to move, however slowly it is made.
        drift = np.abs(self.mean_rates(values, rows) @ self._changes.T)
        unchecked = (np.diagonal(jacobian[:, 0], axis1=1, axis2=2) == 0) & (drift > 0)
        waits = (1 / np.where(unchecked, drift, np.inf)).max(axis=1, initial=0)
        return np.maximum(slowest, waits), waits, self._burn_in(lifetimes, distance)[:, 0]

    def values(self, constants: Mapping[str, Floats], amounts: Floats) -> Values:
        """With a last axis for the phases of the cell cycle, where there is one."""
        named = {**constants, **dict(zip(self._model.species_names, amounts, strict=True))}
        values: dict[str, ArrayLike] = {name: value[..., None] for name, value in named.items()}
        if not self._model.division:
            return values | {"t": JUST_BEFORE_ZERO}
        period = evaluate(self._model.division.period, values)
        return values | {"t": period * (np.arange(_PHASES) + 0.5) / _PHASES}

    def mean_rates(self, values: Values, rows: int) -> Floats:
        """(row, reaction)"""
        rates = np.empty((rows, len(self._rates)))
        for number, rate in enumerate(self._rates):
            rates[:, number] = _mean(evaluate(rate, values), over_cells=True)[:, 0]
        return rates

    def _jacobian(
        self, values: Values, averaged: bool = False, feedback_only: bool = False
    ) -> Floats:
        """(row|1, cell|1, species, species). Links outside loops do not affect eigenvalues."""
        terms: list[tuple[int, int, Floats]] = []
        for number, source, slope in self._slopes:
            effects = self._changes[:, number] * (self._coupled[:, source] if feedback_only else 1)
            if len(targets := np.flatnonzero(effects)):
                value = _mean(evaluate(slope, values), averaged)
                terms += [(target, source, effects[target] * value) for target in targets.tolist()]
        if self._model.division:
            rate = _mean(math.log(2) / evaluate(self._model.division.period, values), averaged)
            terms += [(index, index, -rate) for index in self._divided]
        size = len(self._model.species)
        shape = np.broadcast_shapes((1, 1), *{value.shape for _, _, value in terms})
        jacobian = np.zeros((*shape, size, size))
        for target, source, value in terms:
            jacobian[..., target, source] += value
        return jacobian

    def _dilution(self, values: Values) -> Floats:
        divided = np.isin(np.arange(len(self._model.species)), self._divided)
        if not self._model.division:
            return np.zeros(1)
        return divided * _mean(math.log(2) / evaluate(self._model.division.period, values), True)

    def _modes(self, jacobian: Floats) -> NDArray[np.complex128]:
        """The eigenvalues, less the zero that each conservation law adds."""
        modes = np.linalg.eigvals(jacobian).astype(np.complex128)
        order = np.argsort(np.abs(modes), axis=-1)[..., modes.shape[-1] - self._basis.shape[1] :]
        return np.take_along_axis(modes, order, axis=-1)

    def _burn_in(self, lifetimes: Floats, distance: Floats) -> Floats:
        slowest = lifetimes.max(axis=-1, initial=0)
        # Stages in series add their delays; stages side by side do not.
        delay = np.minimum(lifetimes.sum(axis=-1) - slowest, self._depth * slowest)
        return np.asarray((LIFETIMES + np.log1p(distance)) * slowest + 2 * delay)

    def _feedback_and_depth(self) -> tuple[Bools, int]:
        """Which species lie on a loop together, and how many links an effect may have to pass."""
        links = np.eye(len(self._model.species), dtype=np.float32)
        for number, source, _ in self._slopes:
            links[self._changes[:, number] != 0, source] = 1
        depth = 1
        while not np.array_equal(further := np.sign(links @ links), links):
            links, depth = further, 2 * depth
        return (links * links.T) > 0, depth


def _is_linear(reaction: Reaction, species: tuple[str, ...]) -> bool:
    """Affine, also after the rule that no jump takes a species below zero."""
    rate = reaction.propensity
    return is_affine(rate, species) and all(
        change > 0 or (change == -1 and rate.xreplace({symbol(name): 0}) == 0)
        for name, change in reaction.change.items()
    )


def _mean(value: Floats, over_cells: bool) -> Floats:
    """(row|1, cell|1), averaged over phases. The kernel reports what is not finite."""
    value = np.where(np.isfinite(value), value, 0.0)
    value = value.reshape((1,) * (3 - value.ndim) + value.shape)
    mean: Floats = value.mean(axis=(1, 2))[:, None] if over_cells else value.mean(axis=2)
    return mean
