"""The weighted sums of species that no reaction changes."""

import math
from collections import defaultdict

from crnlang.model.network import Model

# A network with local structure takes a few steps for each reaction. A large random one with about
# as many species as reactions fills in, and would take the cube of its size.
MAX_SPARE_STEPS = 2_000_000
_STEPS_FOR_A_REACTION = 50

Weights = dict[str, int]


def conservation_laws(model: Model) -> list[Weights] | None:
    """A basis, in exact integers; None if finding it would pass the limit on steps.

    Each species starts as a candidate, and each reaction removes one by combining it with the
    others that it changes. Where it can, it combines opposite signs, so that totals stay positive.
    """
    laws = {name: {name: 1} for name in model.species_names}
    holders = {name: {name} for name in laws}  # The candidates that each species is part of.
    order = {name: position for position, name in enumerate(laws)}
    steps = MAX_SPARE_STEPS + _STEPS_FOR_A_REACTION * len(model.reactions)
    for change in sorted((reaction.change for reaction in model.reactions), key=len):
        effects: Weights = defaultdict(int)
        for name, count in change.items():
            for key in holders[name]:
                effects[key] += count * laws[key][name]
        effects = {key: effect for key, effect in effects.items() if effect}
        if not effects:
            continue
        rising = sum(effect > 0 for effect in effects.values())
        alike = {True: rising, False: len(effects) - rising}
        pivot = min(effects, key=lambda k: (alike[effects[k] > 0], len(laws[k]), order[k]))
        removed, lever = laws.pop(pivot), effects.pop(pivot)
        if (steps := steps - len(removed) * len(effects)) < 0:
            return None
        for name in removed:
            holders[name].remove(pivot)
        for key, effect in effects.items():
            _add(laws[key], abs(lever), removed, -effect if lever > 0 else effect)
            for name in removed:
                (holders[name].add if name in laws[key] else holders[name].discard)(key)
    basis = [_upright(law, order) for law in laws.values()]
    _make_positive(basis)
    return sorted((_upright(law, order) for law in basis), key=lambda law: order[next(iter(law))])


def _upright(law: Weights, order: Weights) -> Weights:
    """In the species' order, with a positive first weight."""
    names = sorted(law, key=order.__getitem__)
    return {name: law[name] if law[names[0]] > 0 else -law[name] for name in names}


def _add(law: Weights, scale: int, other: Weights, times: int) -> None:
    """Make `law` into `scale * law + times * other`, in lowest terms."""
    if scale != 1:
        law.update((name, weight * scale) for name, weight in law.items())
    for name, weight in other.items():
        law[name] = law.get(name, 0) + times * weight
        if not law[name]:
            del law[name]
    if 1 not in law.values():
        divisor = math.gcd(*law.values())
        law.update((name, weight // divisor) for name, weight in law.items())


def _make_positive(laws: list[Weights]) -> None:
    """Turn a difference into a total, wherever totals cover its negative part."""
    totals = {name: law for law in laws if min(law.values()) > 0 for name in law}
    for law in laws:
        negative = [name for name, weight in law.items() if weight < 0]
        if all(name in totals for name in negative):
            for name in negative:
                if law.get(name, 0) < 0:
                    _add(law, totals[name][name], totals[name], -law[name])
