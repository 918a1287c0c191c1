"""Best-first search over topologies, by Laplace evidence."""

import heapq
import itertools
import math
from collections.abc import Callable

import numpy as np

from crnlang.arrays import Floats
from crnlang.inference.sling.laplace import Mode, fit_topology
from crnlang.inference.sling.neighbours import WEAK, Births, candidates, screen_births
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Target

HORIZON = 14.0  # How far below the best log evidence the search still looks.
FITS_PER_TOPOLOGY = 2  # A second start, from another neighbour, often finds a better mode.


class Search:
    """A queue of topologies to fit and of modes to expand, most promising first."""

    def __init__(self, space: Space, target: Target) -> None:
        self.space, self.target = space, target
        self.best = -math.inf
        self.modes: dict[bytes, Mode] = {}
        self.expanded: dict[bytes, tuple[Mode, Births]] = {}
        self._attempts: dict[bytes, int] = {}
        self._queue: list[tuple[float, int, Floats | Mode]] = []
        self._tickets = itertools.count()

    def visit(self, start: Floats) -> None:
        """Fit the topology of `start`, whatever is predicted or known of it."""
        key = self._key(start)
        self._attempts[key] = self._attempts.get(key, 0) + 1
        mode = fit_topology(self.space, self.target, start, self.best - HORIZON)
        known = self.modes.get(key)
        if mode is None or (known and mode.height < known.height + 0.5):
            return
        self.modes[key] = mode
        self.best = max(self.best, mode.evidence)
        idle = self._idle_links(mode)
        if len(idle):
            pruned = mode.point.particle.copy()
            pruned[idle] = 0
            self._push(mode.evidence + 1, pruned)
        self._push(mode.evidence, mode)

    def chart(self, start: Floats) -> None:
        """Fit the topology of `start`, and expand it at once."""
        self.visit(start)
        mode = self.modes.get(self._key(start))
        if mode and mode.evidence > self.best - HORIZON:
            self._expand(mode)

    def run(self, finished: Callable[[], bool]) -> None:
        while self._queue and not (self.expanded and finished()):
            priority, _, item = heapq.heappop(self._queue)
            if -priority < self.best - HORIZON:
                return
            if isinstance(item, Mode):
                self._expand(item)
            elif self._worth_fitting(item, -priority):
                self.visit(item)

    def _worth_fitting(self, start: Floats, predicted: float) -> bool:
        key = self._key(start)
        known = self.modes.get(key)
        tried_enough = self._attempts.get(key, 0) >= FITS_PER_TOPOLOGY
        return not tried_enough and (known is None or predicted > known.evidence + 5)

    def _expand(self, mode: Mode) -> None:
        key = self._key(mode.point.particle)
        if self.modes[key] is mode and self.expanded.get(key, (None,))[0] is not mode:
            births = screen_births(self.space, self.target, mode)
            self.expanded[key] = mode, births
            for candidate in candidates(self.space, mode, births):
                self._push(candidate.evidence, candidate.particle)

    def _idle_links(self, mode: Mode) -> list[int]:
        """The links whose removal, with nothing refitted, hardly changes the loss."""
        idle = mode.weight * (mode.slopes.hessian.diagonal() / 2 - mode.slopes.gradient) < WEAK
        return list(mode.free[idle & self.space.is_link[mode.free]])

    def _push(self, priority: float, item: Floats | Mode) -> None:
        if priority > self.best - HORIZON:
            heapq.heappush(self._queue, (-priority, next(self._tickets), item))

    def _key(self, particle: Floats) -> bytes:
        signs = np.sign(particle) * ~self.space.absent(particle)
        return bytes(signs[self.space.links].astype(np.int8))
