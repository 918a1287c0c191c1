"""A model's compiled functions, linked with the solver's, and the call that runs a batch."""

import threading
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from crnlang.arrays import Floats, Ints
from crnlang.backends.codegen.cache import load_module
from crnlang.backends.ode import driver, native, rosenbrock, steps, watchers
from crnlang.backends.ode.equations import Equations
from crnlang.backends.ode.run import NEEDS_JACOBIAN, RunMemory, address_of
from crnlang.backends.ode.source import Source

_linking = threading.Lock()
_VECTORS = ("slope", "ahead", "slope_ahead", "slack", "anchor", "probe")


@dataclass(frozen=True)
class Batch:
    """The arrays of `Run` whose names start with `all_`. Each has a row for each run."""

    x: Floats
    k: Floats
    scales: Floats
    largest: Floats
    stops: Floats
    paths: Floats
    scores: Floats
    ends: Floats
    statuses: Ints
    times: Floats  # May have one row for all.

    def take(self, rows: Ints | slice) -> "Batch":
        """A view for a slice, else a copy."""
        shared = {"times": self.times} if len(self.times) == 1 else {}
        return Batch(**{n: shared[n] if n in shared else getattr(self, n)[rows] for n in _ARRAYS})

    def put(self, rows: Ints, source: "Batch") -> None:
        for name in _ARRAYS[:-1]:
            getattr(self, name)[rows] = getattr(source, name)


_ARRAYS = tuple(field.name for field in fields(Batch))


@dataclass(frozen=True)
class _Links:
    """The members of `Run` that no batch changes, and what keeps their memory alive."""

    members: bytes
    scratch: dict[str, int]  # The length of each vector.
    tables: object = None


class Program:
    def __init__(self, equations: Equations) -> None:
        self._equations = equations
        self._source = Source(equations)
        self.width = len(equations.slots)
        self._stiff_links: _Links | None = None

    def run(self, batch: Batch, request: dict[str, float]) -> None:
        """Solve in place. A stiff row is solved afresh once the stiff method is compiled."""
        if self._stiff_links is not None:
            self._call(self._stiff_links, batch, request)
            return
        with _linking:
            links = self._links
        x, ends = batch.x.copy(), batch.ends.copy()
        self._call(links, batch, request)
        stiff = np.flatnonzero(batch.statuses == NEEDS_JACOBIAN)
        if len(stiff):
            with _linking:
                self._stiff_links = self._stiff_links or self._link_stiff()
            again = batch.take(stiff)
            again.x[:], again.ends[:], again.largest[:] = x[stiff], ends[stiff], 0
            self._call(self._stiff_links, again, request)
            batch.put(stiff, again)

    def _call(self, links: _Links, batch: Batch, request: dict[str, float]) -> None:
        scratch = np.empty(sum(links.scratch.values()))
        memory = RunMemory.from_buffer_copy(links.members)
        address = scratch.ctypes.data
        for name, length in links.scratch.items():
            setattr(memory, name, address)
            address += length * scratch.itemsize
        for name in _ARRAYS:
            setattr(memory, f"all_{name}", getattr(batch, name).ctypes.data)
        for name, value in request.items():
            setattr(memory, name, value)
        memory.rows, memory.outputs = batch.paths.shape[:2]
        memory.stop_count = batch.stops.shape[1]
        memory.times_stride = batch.times.shape[1] if len(batch.times) > 1 else 0
        native.call(address_of(driver.solve_rows), memory)

    @cached_property
    def _links(self) -> _Links:
        equations, source, model = self._equations, self._source, self._equations.model
        n = len(model.species)
        memory = RunMemory(size=n, width=self.width, clock=len(model.constant_names))
        memory.events, memory.gaps = len(model.events), len(equations.gaps)
        memory.summaries, memory.peaks = len(equations.watched), equations.has_peaks
        memory.rates = _compile(source.rates())
        memory.advance = address_of(driver.advance)
        memory.explicit = address_of(steps.explicit_step)
        for part in (steps.interpolate, steps.restart, steps.keep_signs):
            setattr(memory, part.__name__, address_of(part))
        if memory.events or memory.gaps:
            memory.conditions = _compile(source.conditions())
        if memory.events:
            memory.assign, memory.react = _compile(source.assign()), address_of(watchers.react)
        if memory.gaps:
            memory.locate = address_of(watchers.locate)
        if memory.summaries:
            memory.watched, memory.score = _compile(source.watched()), _compile(source.score())
            memory.summarise = address_of(watchers.summarise)
        if memory.peaks:
            memory.track = address_of(watchers.track)
        address_of(driver.solve_rows)
        watched = max(memory.events + memory.gaps, memory.summaries)
        scratch = {"stages": 8 * n, "curve": 4 * n, "truths": watched, "samples": 4 * watched}
        return _Links(bytes(memory), dict.fromkeys(_VECTORS, n) | scratch)

    def _link_stiff(self) -> _Links:
        memory = RunMemory.from_buffer_copy(self._links.members)
        source, pattern = self._source.jacobian()
        memory.jacobian, memory.has_implicit = _compile(source), 1
        memory.implicit = address_of(rosenbrock.implicit_step)
        for part in (rosenbrock.factor, rosenbrock.substitute, rosenbrock.lay_curve):
            setattr(memory, part.__name__, address_of(part))
        for table in fields(pattern):
            setattr(memory, table.name, getattr(pattern, table.name).ctypes.data)
        count = len(pattern.columns)
        matrices = {"derivatives": count + memory.size, "factors": count}
        return _Links(bytes(memory), self._links.scratch | matrices, pattern)


def _compile(source: str) -> int:
    return int(load_module(source, helpers=(native,)).compiled.address)
