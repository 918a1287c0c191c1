"""The default proposal: a mixture of Student's t laws, fitted to a weighted population."""

import math
from dataclasses import dataclass

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.jit import Function, kernel

_MOST_COMPONENTS = 16
_ROUNDS = 6
# One wide component keeps the importance weights bounded where the fit is too narrow.
_WIDE_SHARE = 0.06
_WIDE_SCALE = 1.5


@dataclass(frozen=True)
class Mixture:
    shares: Floats
    centres: Floats  # (component, coordinate)
    roots: Floats  # (component, coordinate, coordinate): lower Cholesky factors.

    @property
    def _freedom(self) -> float:
        # Tails of a fixed weight would waste more and more draws as the dimension grows.
        return 5.0 + len(self.centres[0])

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        steps = rng.standard_normal((count, self.centres.shape[1]))
        steps *= np.sqrt(self._freedom / rng.chisquare(self._freedom, (count, 1)))
        parts = np.split(steps, np.cumsum(rng.multinomial(count, self.shares))[:-1])
        components = zip(parts, self.centres, self.roots, strict=True)
        return np.concatenate([centre + part @ root.T for part, centre, root in components])

    def log_density(self, points: Floats) -> Floats:
        size, freedom = points.shape[1], self._freedom
        constant = math.lgamma((freedom + size) / 2) - math.lgamma(freedom / 2)
        constant -= size / 2 * math.log(freedom * math.pi)
        terms = np.empty((len(self.shares), len(points)))
        columns, parts = points.T.copy(), (self.shares, self.centres, self.roots)
        scale = _densities(columns, *parts, freedom, np.empty_like(columns), terms)
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(terms.sum(axis=0)) + (scale + constant))


def fit_mixture(
    points: Floats, weights: Floats, spread: Floats, rng: np.random.Generator
) -> Mixture:
    """Fit by expectation-maximisation. `weights` sum to 1; `spread` is each coordinate's scale."""
    ess, size = 1 / float(weights @ weights), points.shape[1]
    count = int(np.clip(ess / (24 + size**2 / 4), 1, _MOST_COMPONENTS))
    columns = points.T.copy()
    shares, centres = np.empty(count + 1), np.empty((count + 1, size))
    roots = np.zeros((count + 1, size, size))
    floor, room = (1e-9 * spread) ** 2, (np.empty_like(columns), np.empty((size, size)))
    whole = shares[count:], centres[count:], roots[count:]
    _maximise(columns, weights[None].copy(), ess, floor, room, *whole)
    owners = np.zeros(len(points), dtype=np.int64)
    _seed_clusters(
        columns / spread[:, None], weights, rng.random(count), np.ones(len(points)), owners
    )
    members = (owners == np.arange(count)[:, None]).astype(np.float64)
    parts = shares[:count], centres[:count], roots[:count]
    _maximise(columns, members * weights, ess, floor, room, *parts)
    for _ in range(_ROUNDS if count > 1 else 0):
        _densities(columns, *parts, 5.0 + size, room[0], members)
        members *= weights / (members.sum(axis=0) + 1e-300)
        _maximise(columns, members, ess, floor, room, *parts)
    shares[:count] *= (1 - _WIDE_SHARE) / shares[:count].sum()
    shares[count] = _WIDE_SHARE
    roots[count] *= _WIDE_SCALE
    return Mixture(shares, centres, roots)


def _kernel(function: Function) -> Function:
    """It allocates nothing, so it compiles quickly; and it may sum in any order, so in vectors."""
    return kernel(function, _nrt=False, no_cfunc_wrapper=True, fastmath={"contract", "reassoc"})


@_kernel
def _seed_clusters(
    columns: Floats, weights: Floats, uniforms: Floats, nearest: Floats, owners: Ints
) -> None:
    """k-means++ (Arthur and Vassilvitskii 2007): each point's nearest seed, and its distance."""
    size, count = columns.shape
    for cluster in range(len(uniforms)):
        left, seed = 0.0, 0
        for point in range(count):
            left += uniforms[cluster] * weights[point] * nearest[point]
        while seed < count - 1 and left > weights[seed] * nearest[seed]:
            left -= weights[seed] * nearest[seed]
            seed += 1
        for point in range(count):
            gap = 0.0
            for axis in range(size):
                gap += (columns[axis, point] - columns[axis, seed]) ** 2
            if cluster == 0 or gap < nearest[point]:
                nearest[point], owners[point] = gap, cluster


@_kernel
def _maximise(
    columns: Floats,
    members: Floats,
    ess: float,
    floor: Floats,
    room: tuple[Floats, Floats],
    shares: Floats,
    centres: Floats,
    roots: Floats,
) -> None:
    """Each component's weighted moments. A small one borrows its shape from the others."""
    size, count = columns.shape
    gaps, pooled = room
    for part in range(len(shares)):
        weights, share = members[part], 1e-12
        for point in range(count):
            share += weights[point]
        shares[part] = share
        for row in range(size):
            centre = 1e-12 * columns[row, 0]
            for point in range(count):
                centre += weights[point] * columns[row, point]
            centres[part, row] = centre / share
            for point in range(count):
                gaps[row, point] = columns[row, point] - centre / share
            for column in range(row + 1):
                scatter = 0.0
                for point in range(count):
                    scatter += weights[point] * gaps[row, point] * gaps[column, point]
                roots[part, row, column] = scatter
                pooled[row, column] = scatter + (pooled[row, column] if part else 0.0)
    borrowed = (size + 2) / ess
    for part in range(len(shares)):
        root = roots[part]
        for row in range(size):
            for column in range(row + 1):
                rest = (root[row, column] + borrowed * pooled[row, column]) / (
                    shares[part] + borrowed
                )
                for earlier in range(column):
                    rest -= root[row, earlier] * root[column, earlier]
                diagonal = row == column
                root[row, column] = (
                    math.sqrt(abs(rest) + floor[row]) if diagonal else rest / root[column, column]
                )


@_kernel
def _densities(
    columns: Floats,
    shares: Floats,
    centres: Floats,
    roots: Floats,
    freedom: float,
    whitened: Floats,
    out: Floats,
) -> float:
    """`out[component, point]`: its share of the density, over `exp` of the number returned."""
    size, count = columns.shape
    scale = -np.inf
    if not count:
        return 0.0
    for part in range(len(shares)):
        height = math.log(shares[part])
        for axis in range(size):
            height -= math.log(roots[part, axis, axis])
        out[part, 0], scale = height, height if height > scale else scale
    for part in range(len(shares)):
        height = math.exp(out[part, 0] - scale)
        own = out[part]
        for point in range(count):
            own[point] = freedom
        for row in range(size):
            steps, centre, inverse = whitened[row], centres[part, row], 1 / roots[part, row, row]
            for point in range(count):
                steps[point] = (columns[row, point] - centre) * inverse
            for column in range(row):
                slope = roots[part, row, column] * inverse
                for point in range(count):
                    steps[point] -= slope * whitened[column, point]
            for point in range(count):
                own[point] += steps[point] * steps[point]
        # The power (freedom + size) / 2, by roots and products, which vectorise where pow cannot.
        base = whitened[0]
        for point in range(count):
            base[point], own[point] = math.sqrt(freedom / own[point]), height
        for _ in range(int(freedom) + size):
            for point in range(count):
                own[point] *= base[point]
    return scale
