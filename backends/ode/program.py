"""A model's compiled functions, linked with the solver's, and the call that runs a batch."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crnlang.arrays import Floats, Ints
from crnlang.backends.codegen import entries, vector_math, vectors
from crnlang.backends.codegen.cache import load_module
from crnlang.backends.lanes import LANES
from crnlang.backends.ode import (
    bdf,
    control,
    driver,
    explicit,
    linear,
    native,
    pointers,
    rosenbrock,
    watchers,
)
from crnlang.backends.ode.equations import Equations
from crnlang.backends.ode.run import DIALS, NEEDS_JACOBIAN, RUN, Run, address_of
from crnlang.backends.ode.source import Source

_ALWAYS = (
    *(driver.begin_row, driver.pass_stop, driver.restart, driver.end_row, explicit.explicit_step),
    *(control.plan_step, control.judge_step, control.take_step),
    *(control.keep_signs, control.interpolate, control.probe_slope),
)
_ONE_STEP = (rosenbrock.implicit_step, rosenbrock.lay_curve)
_MULTISTEP = (bdf.implicit_step, bdf.lay_curve, bdf.plan_degree, bdf.extrapolate)
# The multistep method's steps need less arithmetic and more control, and it starts afresh at every
# stop. It pays from this many species, at this tolerance or a tighter one.
MULTISTEP_SPECIES = 12
MULTISTEP_TOLERANCE = 1e-7
_VECTOR_MEMBERS = np.flatnonzero([kind is pointers.Column for kind in Run.__annotations__.values()])
_linking = threading.Lock()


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
        arrays: dict[str, Any] = {name: getattr(self, name)[rows] for name in _ARRAYS[:-1]}
        return Batch(**arrays, times=self.times if len(self.times) == 1 else self.times[rows])

    def put(self, rows: Ints, source: "Batch") -> None:
        for name in _ARRAYS[:-1]:
            getattr(self, name)[rows] = getattr(source, name)


_ARRAYS = tuple(field.name for field in fields(Batch))


@dataclass(frozen=True)
class _Links:
    """The lanes' structs, with the members that no batch changes."""

    structs: NDArray[np.void]  # Vectors are offsets, until a call gives them memory.
    length: int  # Of all the vectors.
    tables: object = None  # Kept alive here.


class Program:
    def __init__(self, equations: Equations) -> None:
        self._equations = equations
        self._source = Source(equations)
        self.width = len(equations.slots)
        self._stiff_links: dict[bool, _Links] = {}  # By whether the method is multistep.

    def run(self, batch: Batch, request: dict[str, float]) -> None:
        """Solve in place. A stiff row is solved afresh once the stiff method is compiled."""
        large = batch.x.shape[1] >= MULTISTEP_SPECIES
        multistep = large and request["relative"] <= MULTISTEP_TOLERANCE
        if multistep in self._stiff_links:
            self._call(self._stiff_links[multistep], batch, request)
            return
        with _linking:
            links = self._links
        x, ends = batch.x.copy(), batch.ends.copy()
        self._call(links, batch, request)
        stiff = np.flatnonzero(batch.statuses == NEEDS_JACOBIAN)
        if len(stiff):
            with _linking:
                if multistep not in self._stiff_links:
                    self._stiff_links[multistep] = self._link_stiff(multistep)
            again = batch.take(stiff)
            again.x[:], again.ends[:], again.largest[:] = x[stiff], ends[stiff], 0
            self._call(self._stiff_links[multistep], again, request)
            batch.put(stiff, again)

    def _call(self, links: _Links, batch: Batch, request: dict[str, float]) -> None:
        scratch = np.zeros((links.length + 1) * LANES)
        structs = links.structs.copy()
        aligned = -(-scratch.ctypes.data // pointers.VECTOR_BYTES) * pointers.VECTOR_BYTES
        structs.view(np.int64).reshape(LANES, -1)[:, _VECTOR_MEMBERS] += aligned
        for name in _ARRAYS:
            structs[f"all_{name}"] = getattr(batch, name).ctypes.data
        for name, value in request.items():
            structs[name] = value
        structs["rows"], structs["outputs"] = batch.paths.shape[:2]
        structs["stop_count"] = batch.stops.shape[1]
        structs["times_stride"] = batch.times.shape[1] if len(batch.times) > 1 else 0
        native.call(address_of(driver.solve_rows), structs)

    @cached_property
    def _links(self) -> _Links:
        equations, source, model = self._equations, self._source, self._equations.model
        n, events, gaps = len(model.species), len(model.events), len(equations.gaps)
        members = {"size": n, "width": self.width, "clock": len(model.constant_names)}
        members |= {"events": events, "gaps": gaps, "peaks": equations.has_peaks}
        members |= {"summaries": len(equations.watched), **_addresses(*_ALWAYS)}
        members["rates"] = _compile(source.rates(), wide=True)
        if events or gaps:
            members["conditions"] = _compile(source.conditions())
        if events:
            members |= {"assign": _compile(source.assign()), **_addresses(watchers.react)}
        if gaps:
            members |= _addresses(watchers.locate)
        if equations.watched:
            members |= {"watched": _compile(source.watched()), "score": _compile(source.score())}
            members |= _addresses(watchers.summarise, watchers.track)
        address_of(driver.solve_rows)
        watched = max(events + gaps, len(equations.watched))
        lengths = dict.fromkeys(
            ("x", "slope", "ahead", "slope_ahead", "slack", "anchor", "probe"), n
        )
        lengths |= {"dials": DIALS, "k": self.width, "stages": 8 * n, "curve": 4 * n}
        lengths |= {"truths": watched, "samples": 4 * watched}
        return _extended(_Links(np.zeros(LANES, RUN), 0), members, lengths)

    def _link_stiff(self, multistep: bool) -> _Links:
        source, pattern = self._source.jacobian()
        members = {
            "jacobian": _compile(source, wide=True),
            "has_implicit": 1,
            "multistep": multistep,
            **_addresses(linear.factor, linear.substitute),
            **_addresses(*(_MULTISTEP if multistep else _ONE_STEP)),
        }
        members |= {part.name: getattr(pattern, part.name).ctypes.data for part in fields(pattern)}
        count = len(pattern.columns)
        lengths = {"derivatives": count + len(pattern.order), "factors": count}
        if multistep:
            lengths |= {"past": bdf.TERMS * len(pattern.order), "weights": bdf.WEIGHTS}
            lengths |= {"spans": bdf.TERMS, "errors": bdf.TERMS}
        return replace(_extended(self._links, members, lengths), tables=pattern)


def _extended(links: _Links, members: dict[str, int], lengths: dict[str, int]) -> _Links:
    structs, used = links.structs.copy(), links.length
    for name, value in members.items():
        structs[name] = value
    for name, length in lengths.items():
        structs[name] = 8 * (used * LANES + np.arange(LANES))
        used += length
    return _Links(structs, used)


def _addresses(*parts: Callable[[Run], None]) -> dict[str, int]:
    return {part.__name__: address_of(part) for part in parts}


def _compile(source: str, wide: bool = False) -> int:
    """The address of the `PARTS` in `source`, for one lane or for all."""
    module = load_module(
        "from crnlang.jit import callback\n"
        f"from {pointers.__name__} import FORMULA, WIDE_FORMULA, traced\n"
        f"from {vector_math.__name__} import {', '.join(vector_math.__all__)}\n\n"
        f"{source}\n"
        f"inlined = traced(PARTS, wide={wide})\n\n"
        "def entry(x, k, t, out):\n"
        "    inlined(x, k, t, out)\n\n"
        f"entry = callback(entry, {'WIDE_' * wide}FORMULA)\n",
        helpers=(pointers, entries, vectors, vector_math),
    )
    return int(module.entry.address)
