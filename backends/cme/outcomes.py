"""Which of a query's outcomes each state shows."""

from collections.abc import Mapping, Sequence

import numpy as np
import sympy

from crnlang.arrays import Floats, Ints
from crnlang.backends.cme.protocols import Query
from crnlang.errors import UnsupportedError
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import Expr, Test, names_in, symbol
from crnlang.model.network import Input, Model, Observable, Parameter

_DECIMALS = 9  # An observable such as `X / 10` must match a 0.3 in the data.


def known_values(model: Model, inputs: Mapping[str, float]) -> dict[str, float]:
    """The constants that are the same for every particle."""
    fixed: list[Parameter | Input] = [*(p for p in model.parameters if not p.prior), *model.inputs]
    return {c.name: c.value for c in fixed if c.value is not None} | dict(inputs)


def observed_expressions(model: Model, names: Sequence[str]) -> list[Expr]:
    """The values of these noise-free observables, which must be known from the state."""
    by_name = {observable.name: observable for observable in model.measured}
    for observable in (by_name[name] for name in names):
        if fitted := names_in(observable.value) & {p.name for p in model.fitted}:
            raise UnsupportedError(
                f"`{observable.name}` depends on the fitted `{min(fitted)}` with no noise, "
                "so it has no likelihood",
                observable.span,
                help=f"give it noise, as in `observe {observable.name} ~ normal(...)`, "
                "or use `--method abc`",
            )
    return [by_name[name].value for name in names]


def largest_counts(
    model: Model, species: Sequence[str], queries: Sequence[Query], seen: bool = False
) -> Floats:
    """For each species, the most that any outcome, or any that was `seen`, needs; or else -1."""
    largest = np.full(len(species), -1.0)
    for query in queries:
        outcomes = query.outcomes[query.tally != 0] if seen else query.outcomes
        tops = outcomes.max(axis=0, initial=0)
        for value, top in zip(observed_expressions(model, query.observables), tops, strict=True):
            for name in names_in(value).intersection(species):
                weight, index = value.coeff(symbol(name)), species.index(name)
                share = int(weight) if weight.is_Integer and weight > 0 else 1
                largest[index] = max(largest[index], top // share)
    return largest


def shown_by(
    expressions: Sequence[Expr], species: Sequence[str], states: Ints, known: Mapping[str, float]
) -> Floats:
    """(state, observable)"""
    values = {**known, **dict(zip(species, states.T, strict=True))}
    columns = [np.broadcast_to(evaluate(e, values), len(states)) for e in expressions]
    return np.column_stack(columns)


def match_rows(rows: Floats, table: Floats) -> Ints:
    """The place of each row among the distinct rows of `table`, or -1."""
    wanted, known = np.zeros(len(rows), dtype=np.int64), np.zeros(len(table), dtype=np.int64)
    for ours, theirs in zip(rows.T.round(_DECIMALS), table.T.round(_DECIMALS), strict=True):
        levels = np.unique(theirs)
        place = np.searchsorted(levels, ours).clip(max=len(levels) - 1)
        wanted = np.where((levels[place] == ours) & (wanted >= 0), wanted * len(levels) + place, -1)
        known = known * len(levels) + np.searchsorted(levels, theirs)
    order = np.argsort(known)
    found = order[np.searchsorted(known[order], wanted).clip(max=len(table) - 1)]
    return np.where(known[found] == wanted, found, -1)


def box(highest: Sequence[float] | Floats) -> Floats:
    """Every outcome from zero to `highest`, the last observable changing fastest."""
    shape = [int(top) + 1 for top in highest]
    return np.indices(shape, dtype=np.float64).reshape(len(shape), -1).T


def is_count(model: Model, observable: Observable) -> bool:
    """Whether the observable can only be 0, 1, 2, ..."""
    if observable.noise:
        return observable.noise.name in ("binomial", "poisson")
    return all(
        node.is_Add
        or node.is_Mul
        or isinstance(node, Test)
        or (node.is_Integer and node >= 0)
        or (node.is_Symbol and node.name in model.species_names)
        for node in sympy.preorder_traversal(observable.value)
    )
