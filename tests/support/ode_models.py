"""Rate equations written twice: as models, and by hand for SciPy."""

import math

import numpy as np
from scipy.integrate import solve_ivp

import crnlang
from crnlang.backends.ode.solver import OdeSolver
from crnlang.model.constants import constants_for

ROBERTSON = """
species A = 1, B, C
param slow = 0.04
param fast = 6e7
param back = 1e4
A -> B @ slow
2 B -> B + C @ fast
B + C -> A + C @ back
"""


def robertson(t, y, slow=0.04, fast=6e7, back=1e4):
    a, b, c = slow * y[0], fast * y[1] ** 2 / 2, back * y[1] * y[2]
    return [c - a, a - b - c, b]


def own_constants(model, rows=1):
    return constants_for(model, np.tile([p.value for p in model.fitted], (rows, 1)))


def solve(text, times, **values):
    """The amounts as (time, species) at the model's own values; a failure is raised."""
    model = crnlang.parse(text).with_values(values)
    solution = OdeSolver(model).solve(own_constants(model), np.array(times, dtype=float))
    if solution.failed[0]:
        raise solution.error(0)
    return solution.amounts[0]


def by_scipy(slope, start, times, args=(), atol=1e-20):
    span = (0, times[-1])
    run = solve_ivp(slope, span, start, "LSODA", times, args=args, rtol=1e-12, atol=atol)
    assert run.success
    return run.y.T


def random_network(rng, species, reactions):
    """Text, slope and start of a bounded network whose rates span five decades."""
    start = rng.uniform(0, 3, species) * (rng.random(species) < 0.7)
    lines = [f"species X{i} = {float(amount)!r}" for i, amount in enumerate(start)]
    terms = []
    for _ in range(reactions):
        left = rng.integers(species, size=rng.integers(3))
        right = rng.integers(species, size=rng.integers(len(left) + 1) if len(left) else 1)
        rate = float(10 ** rng.uniform(-2, 3 if len(left) else 0))
        sides = [" + ".join(f"X{i}" for i in side) or "0" for side in (left, right)]
        gate = int(rng.integers(species)) if len(left) == 1 and rng.random() < 0.4 else None
        if gate is None:
            lines.append(f"{sides[0]} -> {sides[1]} @ {rate!r}")
        else:
            lines.append(f"{sides[0]} => {sides[1]} @ {rate!r} * X{left[0]} / (1 + X{gate}^2)")
        used, made = (np.bincount(side, minlength=species) for side in (left, right))
        terms.append((rate / math.prod(map(math.factorial, used)), used, made - used, gate))
    rates, orders, changes, gates = zip(*terms, strict=True)
    rates, orders, changes = np.array(rates), np.array(orders), np.array(changes)
    gates = np.array([species if gate is None else gate for gate in gates])

    def slope(t, x):
        return (rates * np.prod(x**orders, axis=1) / (1 + np.append(x, 0)[gates] ** 2)) @ changes

    return "\n".join(lines), slope, start
