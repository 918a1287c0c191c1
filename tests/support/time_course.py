"""Time-resolved laws by dense matrix exponentials, written apart from the solvers under test."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from scipy import integrate, linalg, stats

import crnlang
from crnlang.backends.cme.outcomes import box
from crnlang.backends.cme.protocols import Query
from crnlang.model.evaluation import evaluate


def model_of(text, name="model"):
    return crnlang.parse(text.replace("; ", "\n"), name=name)


def example(name):
    return crnlang.load(Path(__file__).parents[2] / "examples" / f"{name}.crn")


def constants_of(model, **changes):
    declared = (*model.parameters, *model.inputs)
    return np.array([[changes.get(c.name, c.value) for c in declared]], dtype=float)


def boxes(model, times, tops, **fields):
    names = tuple(observable.name for observable in model.measured)
    return [Query(float(time), {}, names, box(tops), **fields) for time in times]


class DenseOracle:
    """Every species is cut at `cap`, or at its own entry there. `switches` are given by hand."""

    def __init__(self, model, cap, switches=(), smooth=False):
        self.model, self.switches, self.smooth = model, switches, smooth
        self.values = {c.name: c.value for c in (*model.parameters, *model.inputs)}
        self.names = model.species_names
        self.caps = [cap.get(name, 9) if isinstance(cap, dict) else cap for name in self.names]
        self.halved = model.division.species if model.division else ()
        self.states = [tuple(round(self._value(s.initial)) for s in model.species)]
        self.index = {self.states[0]: 0}
        for state in self.states:
            images = [
                self._shifted(state, r.change) for r in model.reactions if self._can(r, state)
            ]
            images += [self._assigned(state, event) for event in model.events]
            images += [self._shifted(state, {name: -1}) for name in self.halved]
            for image in images:
                inside = all(0 <= x <= top for x, top in zip(image, self.caps, strict=True))
                if inside and image not in self.index:
                    self.index[image] = len(self.states)
                    self.states.append(image)
        self.amounts = dict(zip(self.names, np.array(self.states).T, strict=True))

    def probabilities(self, queries):
        start, found = self._start(), []
        for query in queries:
            law = self._evolve(start, query.time)
            shown = {o.name: self._value(o.value, self.amounts) for o in self.model.measured}
            columns = np.column_stack([shown[name] for name in query.observables])
            found += [law[(columns == outcome).all(axis=1)].sum() for outcome in query.outcomes]
        return np.array(found)

    def _value(self, expression, more=()):
        return evaluate(expression, self.values | dict(more))[()]

    def _can(self, reaction, state):
        return all(state[self.names.index(t.species)] >= t.count for t in reaction.reactants)

    def _shifted(self, state, change):
        return tuple(x + change.get(name, 0) for name, x in zip(self.names, state, strict=True))

    def _assigned(self, state, event):
        before = dict(zip(self.names, state, strict=True))
        after = {a.name: round(self._value(a.value, before)) for a in event.assignments}
        return tuple((before | after).values())

    def _generator(self, time):
        size = len(self.states)
        matrix = np.zeros((size, size))
        for reaction in self.model.reactions:
            rates = np.broadcast_to(
                self._value(reaction.propensity, self.amounts | {"t": time}), size
            )
            for source, state in enumerate(self.states):
                target = self.index.get(self._shifted(state, reaction.change))
                if target is not None:
                    matrix[target, source] += rates[source]
                    matrix[source, source] -= rates[source]
        return matrix

    def _evolve(self, law, end):
        moments = [self._value(event.time) for event in self.model.events]
        edges = sorted({0, end, *(t for t in (*self.switches, *moments) if 0 < t < end)})
        for opens, closes in pairwise([*edges, end]):
            for event in (e for e, t in zip(self.model.events, moments, strict=True) if t == opens):
                after = np.zeros_like(law)
                targets = [self.index.get(self._assigned(s, event), 0) for s in self.states]
                np.add.at(after, targets, law)
                law = after
            if closes > opens:
                law = self._flow(law, opens, closes)
        return law

    def _flow(self, law, opens, closes):
        if not self.smooth:
            return linalg.expm(self._generator((opens + closes) / 2) * (closes - opens)) @ law
        # The generator is interpolated at Chebyshev points, to be built only a few times.
        nodes = np.polynomial.chebyshev.chebpts1(24)
        matrices = [self._generator(opens + (x + 1) / 2 * (closes - opens)).ravel() for x in nodes]
        series = np.polynomial.chebyshev.chebfit(nodes, matrices, 23)

        def slope(x, flat):
            matrix = (np.cos(np.arange(24) * np.arccos(np.clip(x, -1, 1))) @ series).reshape(
                len(law), -1
            )
            return (matrix @ flat.reshape(law.shape)).ravel() * (closes - opens) / 2

        solution = integrate.solve_ivp(slope, (-1, 1), law.ravel(), "DOP853", rtol=1e-9, atol=1e-13)
        return solution.y[:, -1].reshape(law.shape)

    def _start(self):
        identity = np.eye(len(self.states))
        if not self.model.steady_start:
            return identity[0]
        if self.model.division:
            step = self._division() @ self._evolve(
                identity, self._value(self.model.division.period)
            )
        else:
            step = linalg.expm(self._generator(-1e-12))
        for _ in range(25):
            step = step @ step
            step /= step.sum(axis=0)
        return step[:, 0]

    def _division(self):
        matrix = 1.0
        for name, amounts in self.amounts.items():
            kept = 0.5 if name in self.halved else 1.0
            matrix = matrix * stats.binom.pmf(amounts[:, None], amounts, kept)
        return matrix


def random_network(rng):
    """Text for a small network with a random promoter, product, schedule and start."""

    def rate(low=0.3, high=3.0):
        return f"{np.exp(rng.uniform(np.log(low), np.log(high))):.3g}"

    states = int(rng.integers(1, 4))
    lines = ["species G0 = 1, G1, G2, M", "param made = " + rate(2, 5), "observe n = M"]
    for state in range(1, states):
        lines.append(f"G{state - 1} <-> G{state} @ {rate()} * piecewise(1, 1: {rate()}), {rate()}")
    active = f"G{states - 1}"
    product = rng.choice(["M", "M", "2 M"])
    lines.append(f"{active} -> {active} + {product} @ made * piecewise({rate(0.3, 1)}, 0.5: 1)")
    lines.append(f"M -> 0 @ {rate(0.8, 2)}")
    if rng.random() < 0.3:
        lines.append(f"2 M -> M @ {rate(0.02, 0.2)}")
    lines += [[], ["start steady"], ["start steady", "divide every 2: M"]][rng.integers(3)]
    return "; ".join(lines)
