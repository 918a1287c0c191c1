"""Best-first search over topologies, by Laplace evidence."""

import heapq
import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from crnlang.arrays import Floats
from crnlang.inference.sling import neighbours
from crnlang.inference.sling.laplace import Mode, fit_topology
from crnlang.inference.sling.neighbours import CLUTTER, WEAK, Births, Candidate
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Target

HORIZON = 10.0  # How far below the best log evidence the search still looks.
FITS_PER_TOPOLOGY = 2  # A second start, from another neighbour, often finds a better mode.
_REPLACEMENTS = 2  # Fitted for each link of the best topology, however poor they look.


class Search:
    """A queue of jobs, each ranked by the log evidence that it is expected to reach."""

    def __init__(self, space: Space, target: Target) -> None:
        self.space, self.target = space, target
        self.best = -math.inf
        self.modes: dict[bytes, Mode] = {}
        self.expanded: dict[bytes, tuple[Mode, Births]] = {}
        self._attempts: dict[bytes, int] = {}
        self._queue: list[tuple[float, int, Callable[[], object]]] = []
        self._tickets = itertools.count()

    def run(self, finished: Callable[[], bool]) -> None:
        while self._queue and not (self.expanded and finished()):
            rank, _, job = heapq.heappop(self._queue)
            if -rank > self.best - HORIZON:
                job()

    def visit(self, start: Floats, patient: bool = False) -> Mode | None:
        """Fit the topology of `start`, and give its best mode so far.

        Unless it is `patient`, a fit stops once it plainly cannot compete.
        """
        key = self._key(start)
        self._attempts[key] = self._attempts.get(key, 0) + 1
        worth = -math.inf if patient else self.best - HORIZON
        mode, known = fit_topology(self.space, self.target, start, worth), self.modes.get(key)
        if mode is None or (known and mode.height < known.height + 0.5):
            return known
        self.modes[key] = mode
        self.best = max(self.best, mode.evidence)
        idle = self._idle_links(mode)
        if idle:
            pruned = mode.point.particle.copy()
            pruned[idle] = 0
            self._offer(Candidate(mode.evidence + 1, pruned))
        self._push(mode.evidence - CLUTTER * self._is_cluttered(mode), partial(self._expand, mode))
        return mode

    def chart(self, start: Floats) -> None:
        """Fit the topology of `start`, and expand it at once."""
        mode = self.visit(start)
        if mode and mode.evidence > self.best - HORIZON:
            self._expand(mode)

    def shake(self, rng: np.random.Generator) -> None:
        """Add many links to the best topology at once, then drop them while that costs little."""
        leader, births = max(self.expanded.values(), key=lambda pair: pair[0].evidence)
        mode = self.visit(neighbours.crowded(self.space, leader, births, rng), patient=True)
        while mode and mode.point.misfit < leader.point.misfit:
            links = np.flatnonzero(self.space.is_link[mode.free])
            variances = np.linalg.inv(mode.precision).diagonal()[links]
            if not len(links) or mode.evidence >= self.best:
                break
            start = neighbours.killed(self.space, mode, int(links[variances.argmax()]))
            start[self._idle_links(mode)] = 0
            mode = self.visit(start, patient=True)

    def leaders(self, count: int, horizon: float) -> Floats:
        """The particles of the best modes, but for those that only add a weak link to another."""
        near = (mode for mode in self.modes.values() if mode.evidence > self.best - horizon)
        ranked = sorted(near, key=lambda mode: -mode.evidence)
        kept = [mode.point.particle for mode in ranked if not self._is_cluttered(mode)]
        return np.reshape(kept[:count], (-1, self.space.size))

    def _try(self, candidate: Candidate) -> None:
        key = self._key(candidate.particle)
        known = self.modes.get(key)
        if self._attempts.get(key, 0) < FITS_PER_TOPOLOGY and (
            known is None or candidate.evidence > known.evidence + 5
        ):
            self.visit(candidate.particle)

    def _expand(self, mode: Mode) -> None:
        key = self._key(mode.point.particle)
        if self.modes[key] is not mode or self.expanded.get(key, (None,))[0] is mode:
            return
        births = neighbours.screen_births(self.space, self.target, mode)
        self.expanded[key] = mode, births
        for candidate in neighbours.candidates(self.space, mode, births):
            self._offer(candidate)
        if mode.evidence == self.best:  # Larger changes are dear, so only a leader gets them.
            self._push(mode.evidence, partial(self._leap, mode, births))
            for link in np.flatnonzero(self.space.is_link[mode.free]):
                self._push(mode.evidence - 1, partial(self._replace, mode, int(link)))

    def _leap(self, mode: Mode, births: Births) -> None:
        for candidate in neighbours.leaps(self.space, self.target, mode, births):
            self._offer(candidate)

    def _replace(self, mode: Mode, link: int) -> None:
        """Refit without a link, and then with the best others in its place."""
        if mode.evidence < self.best - 2:
            return
        start = neighbours.killed(self.space, mode, link)
        base = self.visit(start, patient=True)
        if base is None:
            return
        births = neighbours.screen_births(self.space, self.target, base)
        found = [
            *neighbours.candidates(self.space, base, births),
            *neighbours.leaps(self.space, self.target, base, births),
        ]
        tried = 0
        for candidate in sorted(found, key=lambda candidate: -candidate.evidence):
            if tried < _REPLACEMENTS and self._key(candidate.particle) not in self.modes:
                tried += 1
                self.visit(candidate.particle)

    def _idle_links(self, mode: Mode) -> list[int]:
        """The links whose removal, with nothing refitted, hardly changes the loss."""
        idle = mode.weight * (mode.slopes.hessian.diagonal() / 2 - mode.slopes.gradient) < WEAK
        return list(mode.free[idle & self.space.is_link[mode.free]])

    def _is_cluttered(self, mode: Mode) -> bool:
        """Whether the topology is known to be better off without one of its links."""
        for link in mode.free[self.space.is_link[mode.free]]:
            smaller = self.modes.get(
                self._key(mode.point.particle * (np.arange(self.space.size) != link))
            )
            if smaller and smaller.evidence > mode.evidence:
                return True
        return False

    def _offer(self, candidate: Candidate) -> None:
        self._push(candidate.evidence, partial(self._try, candidate))

    def _push(self, evidence: float, job: Callable[[], object]) -> None:
        if evidence > self.best - HORIZON:
            heapq.heappush(self._queue, (-evidence, next(self._tickets), job))

    def _key(self, particle: Floats) -> bytes:
        signs = np.sign(particle) * ~self.space.absent(particle)
        return bytes(signs[self.space.links].astype(np.int8))
