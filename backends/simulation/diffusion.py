"""The terms of the chemical Langevin equation (Gillespie 2000), in Itô's sense."""

import math
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce

import sympy

from crnlang.model import expressions as ex
from crnlang.model.expressions import Expr, names_in, symbol
from crnlang.model.network import Model, Reaction


@dataclass(frozen=True)
class Channel:
    """Reactions that move the state along one line, and so need only one source of noise."""

    direction: tuple[tuple[int, int], ...]  # A species' index, and its change.
    members: tuple[tuple[int, int], ...]  # A reaction's index, and its multiple of `direction`.


def channels_of(model: Model) -> list[Channel]:
    index = {name: i for i, name in enumerate(model.species_names)}
    members = defaultdict(list)
    for number, reaction in enumerate(model.reactions):
        if change := sorted((index[name], count) for name, count in reaction.change.items()):
            multiple = math.gcd(*(count for _, count in change)) * (1 if change[0][1] > 0 else -1)
            members[tuple((i, count // multiple) for i, count in change)].append((number, multiple))
    return [Channel(direction, tuple(group)) for direction, group in members.items()]


def is_affine(rate: Expr, species: Collection[str]) -> bool:
    """Whether `rate` is a constant plus a constant multiple of each species."""
    moving = [part for part in rate.args if not names_in(part).isdisjoint(species)]
    if rate.is_Add or (rate.is_Mul and len(moving) == 1):
        return all(is_affine(part, species) for part in moving)
    return not moving


def diffusion_rate(reaction: Reaction, species: Collection[str]) -> Expr:
    """The propensity, continued below zero so that noise cannot start a runaway there.

    A linear rate is left alone, which keeps the means and variances of linear networks exact.
    """
    rate = reaction.propensity
    if is_affine(rate, species):
        return rate
    rate = _folded(_without_poles(rate, species), species)
    used = [symbol(name) for name, change in reaction.change.items() if change < 0]
    if not used:
        return rate
    return ex.If(ex.Less(reduce(ex.Min, used), 0), -sympy.Abs(rate, evaluate=False), rate)


def _without_poles(rate: Expr, species: Collection[str]) -> Expr:
    """Negative amounts count as zero in denominators, roots and logarithms."""
    if not rate.args:
        return rate
    if isinstance(rate, sympy.log) or (rate.is_Pow and not (rate.exp.is_Integer and rate.exp > 0)):
        floors = {symbol(n): ex.Max(symbol(n), 0) for n in names_in(rate) if n in species}
        return rate.func(rate.args[0].xreplace(floors), *rate.args[1:])
    parts = tuple(_without_poles(part, species) for part in rate.args)
    return rate if parts == rate.args else rate.func(*parts)


def _folded(rate: Expr, species: Collection[str]) -> Expr:
    """`rate` with like terms collected, so that `a * h + b * (1 - h)` takes one multiplication."""
    terms = _terms(rate, {"t", *species})
    return sympy.Add(*(coefficient * part for part, coefficient in terms.items()))


def _terms(node: Expr, moving: set[str]) -> dict[Expr, Expr]:
    """The constant coefficient of each part that is not itself a weighted sum."""
    varying = [part for part in node.args if not names_in(part).isdisjoint(moving)]
    if names_in(node).isdisjoint(moving):
        return {sympy.S.One: node}
    if node.is_Add:
        total: dict[Expr, Expr] = defaultdict(lambda: sympy.S.Zero)
        for argument in node.args:
            for part, coefficient in _terms(argument, moving).items():
                total[part] += coefficient
        return total
    if node.is_Mul and len(varying) == 1:
        factor = sympy.Mul(*(part for part in node.args if part != varying[0]))
        return {part: factor * weight for part, weight in _terms(varying[0], moving).items()}
    if isinstance(node, ex.If) and node.args[0] not in varying:
        yes, no = (dict(_terms(branch, moving)) for branch in node.args[1:])
        # Only parts that are always finite: zero times NaN would spoil the other branch.
        if all(part.is_Atom or isinstance(part, ex.Hill) for part in yes | no):
            return {p: ex.If(node.args[0], yes.get(p, 0), no.get(p, 0)) for p in yes | no}
    return {node: sympy.S.One}
