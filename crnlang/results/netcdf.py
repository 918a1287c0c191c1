"""posterior.nc: ArviZ's groups, and a `crnlang` group that makes the file a whole fit.

Where they vary, `gene`, `group` and `model` are dimensions, and what is absent is NaN.
"""

import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import numpy as np
from numpy.typing import NDArray

from crnlang.results.encoding import Json, Role, conditions_of, decode_outcome, encode_outcome
from crnlang.results.files import uninterrupted
from crnlang.results.records import Outcome, Run

Array = NDArray[Any]
_GROUPS: dict[Role, str] = {
    "draws": "posterior",
    "observed": "observed_data",
    "conditions": "constant_data",
    "predicted": "posterior_predictive",
}
_SAMPLED = ("draws", "predicted")  # The roles that have chains, draws and models.
_DIMENSIONS = ("chain", "draw", "row", "gene", "group", "model")


def variable_name(name: str) -> str:
    """The name itself wherever NetCDF allows it, and otherwise percent-encoded."""
    unsafe = r"^." if name in _DIMENSIONS else r"[%/\x00-\x1f\x7f]|^\W|^_(?=nc4_)|\s$"
    return re.sub(unsafe, lambda match: "".join(f"%{b:02X}" for b in match[0].encode()), name)


class _Axes:
    """Where each gene, group and model stands in the arrays."""

    def __init__(self, run: Run, fitted: Sequence[tuple[str | None, str | None]]) -> None:
        genes = [gene or "" for gene, _ in fitted] if run.many_genes else []
        groups = [group for _, group in fitted if group is not None]
        self._places = {
            axis: {label: place for place, label in enumerate(dict.fromkeys(labels))}
            for axis, labels in (("gene", genes), ("group", groups))
            if labels
        }
        self._indices = {
            (gene, group): tuple(
                places[(gene if axis == "gene" else group) or ""]
                for axis, places in self._places.items()
            )
            for gene, group in fitted
        }
        self._models = [card.name for card in run.models] if len(run.models) > 1 else []

    def of(self, role: Role) -> dict[str, list[str]]:
        """The labels along each axis."""
        models = {"model": self._models} if self._models and role in _SAMPLED else {}
        return {axis: list(places) for axis, places in self._places.items()} | models

    def index(self, role: Role, gene: str | None, group: str | None, model: int) -> tuple[int, ...]:
        index = self._indices[gene, group]
        return (*index, model) if self._models and role in _SAMPLED else index


@dataclass(frozen=True)
class _Block:
    """One outcome's array for one role. Its last axis runs over `names`."""

    index: tuple[int, ...]
    names: Sequence[str]
    values: Array


def write_netcdf(path: Path, run: Run, outcomes: Sequence[Outcome], header: Json) -> None:
    fitted = [outcome for outcome in outcomes if outcome.status == "ok"]
    axes = _Axes(run, [(outcome.gene, outcome.group) for outcome in fitted])
    record = header | {"outcomes": [encode_outcome(o, np.shape) for o in outcomes]}
    # Built in memory: HDF5 reads back what it wrote, and can crash after a write that failed.
    image = io.BytesIO()
    with uninterrupted(), h5netcdf.File(image, "w") as file:
        for role, blocks in _blocks(run, fitted, axes).items():
            if blocks:
                group = file.create_group(_GROUPS[role])
                group.attrs["inference_library"] = "crnlang"
                group.attrs["inference_library_version"] = run.versions.get("crnlang", "")
                chains = _chain_count(fitted) if role == "draws" else 1
                _write_group(group, role, blocks, axes, chains, _row_labels(role, fitted))
        text = np.frombuffer(json.dumps(record).encode(), dtype=np.uint8)
        own = file.create_group("crnlang")
        own.dimensions["byte"] = len(text)
        own.create_variable("record", ("byte",), data=text, compression="gzip", compression_opts=1)
    path.write_bytes(image.getbuffer())


def _blocks(run: Run, fitted: Sequence[Outcome], axes: _Axes) -> dict[Role, list[_Block]]:
    blocks: dict[Role, list[_Block]] = {role: [] for role in _GROUPS}
    for outcome in fitted:
        found: list[tuple[Role, int, Sequence[str], Array]] = []
        if data := outcome.data:
            found += [("observed", 0, data.names, data.values)]
            found += [("conditions", 0, *conditions_of(data))]
        for model, estimate in enumerate(outcome.estimates):
            posterior = estimate.posterior
            if len(posterior.draws):
                found.append(("draws", model, run.models[model].names, posterior.draws))
            if data and posterior.predictive:
                found.append(("predicted", model, data.names, posterior.predictive.values))
        for role, model, names, values in found:
            index = axes.index(role, outcome.gene, outcome.group, model)
            blocks[role].append(_Block(index, names, values))
    return blocks


def _chain_count(fitted: Sequence[Outcome]) -> int:
    """More than one only if every posterior lists the same chains, equally long, in order."""
    first, *rest = (estimate.posterior.chains for o in fitted for estimate in o.estimates)
    if first is None or not all(c is not None and np.array_equal(c, first) for c in rest):
        return 1
    labels = np.unique(first)
    regular = np.array_equal(first, np.repeat(labels, len(first) // max(1, len(labels))))
    return len(labels) if regular else 1


def _row_labels(role: Role, fitted: Sequence[Outcome]) -> Array | None:
    """Which observed rows a lone fit's predictions stand for."""
    if role == "predicted" and len(fitted) == 1 and len(fitted[0].estimates) == 1:
        predictive = fitted[0].estimates[0].posterior.predictive
        return predictive.rows if predictive else None
    return None


def _write_group(
    group: Any, role: Role, blocks: Sequence[_Block], axes: _Axes, chains: int, rows: Array | None
) -> None:
    sampled = role in _SAMPLED
    extent = np.max([block.values.shape[:-1] for block in blocks], axis=0).tolist()
    coordinates: dict[str, Array] = {}
    if sampled:
        coordinates |= {"chain": np.arange(chains), "draw": np.arange(extent[0] // chains)}
    for axis, labels in axes.of(role).items():
        coordinates[axis] = np.array([label.replace("\0", "") for label in labels], dtype=object)
    if role != "draws":
        coordinates["row"] = np.arange(extent[-1]) if rows is None else rows
    for axis, values in coordinates.items():
        group.dimensions[axis] = len(values)
        kind = h5py.string_dtype() if values.dtype == object else values.dtype
        group.create_variable(axis, (axis,), kind, data=values)
    outer = [len(labels) for labels in axes.of(role).values()]
    for name in dict.fromkeys(name for block in blocks for name in block.names):
        dense = _dense(name, blocks, outer, extent, repeat=role == "draws")
        if sampled:
            dense = np.moveaxis(dense, len(outer), 0).reshape(list(map(len, coordinates.values())))
        variable = group.create_variable(variable_name(name), tuple(coordinates), data=dense)
        if variable_name(name) != name:
            variable.attrs["long_name"] = name.replace("\0", "")


def _dense(
    name: str, blocks: Sequence[_Block], outer: list[int], extent: list[int], repeat: bool
) -> Array:
    kind = np.result_type(np.float32, *{block.values.dtype for block in blocks})
    dense = np.full(outer + extent, np.nan, dtype=kind)
    for block in blocks:
        if name in block.names:
            column = block.values[..., block.names.index(name)]
            if repeat and len(column) < extent[0]:  # Padding with NaN would spoil any summary.
                column = np.resize(column, extent)
            dense[block.index][tuple(map(slice, column.shape))] = column
    return dense


def read_header(path: Path) -> Json:
    with h5py.File(path, "r", locking=False) as file:
        record: Json = json.loads(file["crnlang/record"][...].tobytes())
    return record


def read_outcomes(path: Path, run: Run, stored: Sequence[Json]) -> list[Outcome]:
    axes = _Axes(run, [(o["gene"], o["group"]) for o in stored if o["status"] == "ok"])

    @cache
    def columns(role: Role, names: tuple[str, ...]) -> Array:
        """Every outcome's array at once, so that each of them is a view."""
        variables = [file[_GROUPS[role]][variable_name(name)] for name in names]
        dense = np.empty((len(names), *variables[0].shape), variables[0].dtype)
        for variable, column in zip(variables, dense, strict=True):
            variable.read_direct(column)
        if role in _SAMPLED:
            dense = dense.reshape(len(names), -1, *dense.shape[3:])
            dense = np.moveaxis(dense, 1, 1 + len(axes.of(role)))
        return np.moveaxis(dense, 0, -1)

    def fetch(outcome: Json, shape: list[int], role: Role, model: int) -> Array:
        if 0 in shape:
            return np.empty(shape)
        key = "condition_names" if role == "conditions" else "names"
        names = run.models[model].names if role == "draws" else outcome["data"][key]
        index = axes.index(role, outcome["gene"], outcome["group"], model)
        within: tuple[Any, ...] = (*index, *map(slice, shape))
        view: Array = columns(role, tuple(names))[within]
        return view

    with h5py.File(path, "r", locking=False) as file:
        return [decode_outcome(outcome, run, partial(fetch, outcome)) for outcome in stored]
