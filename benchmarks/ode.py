"""ODE solves against libRoadRunner (CVODE), at equal accuracy, over batches of parameter sets.

libRoadRunner gets its best case: the faster of its stiff and non-stiff methods, at the loosest
tolerance that is as accurate as our default, less a factor of two, with only the time inside its
`simulate` counted. Errors are taken against SciPy.
"""

import time
from collections.abc import Iterator

import libsbml
import numpy as np
import roadrunner
import sympy
from harness import Row, cpu_seconds, report, wall_seconds
from scipy.integrate import solve_ivp

import crnlang
from crnlang.backends.ode.solver import OdeSolver
from crnlang.model.constants import by_name
from crnlang.model.evaluation import evaluate
from crnlang.model.structure import stoichiometry

ROBERTSON = """
species A = 1, B, C
param slow = 0.04
param fast = 6e7
param back = 1e4
A -> B @ slow
2 B -> B + C @ fast
B + C -> A + C @ back
"""
REPRESSILATOR = """
species M1 = 5, M2, M3, P1, P2 = 10, P3
param alpha = 216
param leak = 0.2
param beta = 5
""" + "".join(
    f"0 => M{i} @ leak + alpha / (1 + P{(i + 1) % 3 + 1}^2)\nM{i} -> 0 @ 1\n"
    f"M{i} -> M{i} + P{i} @ beta\nP{i} -> 0 @ beta\n"
    for i in (1, 2, 3)
)
CHECKED_ROWS = 2


def cascade(levels: int) -> str:
    """Kinases that each activate the next through a complex, against their own phosphatases."""
    lines = ["species A0 = 0.1", "param bind = 1000", "param loose = 500", "param cat = 3"]
    for i in range(1, levels + 1):
        lines += [
            f"species X{i} = 1, A{i}, C{i}, F{i} = 0.05, D{i}",
            f"X{i} + A{i - 1} <-> C{i} @ bind, loose\nC{i} -> A{i} + A{i - 1} @ cat",
            f"A{i} + F{i} <-> D{i} @ bind, loose\nD{i} -> X{i} + F{i} @ cat",
        ]
    return "\n".join(lines)


def peer_for(model: crnlang.Model) -> roadrunner.RoadRunner:
    document = libsbml.SBMLDocument(3, 2)
    target = document.createModel()
    space = target.createCompartment()
    space.setId("cell"), space.setSize(1), space.setConstant(True)
    for species in model.species:
        made = target.createSpecies()
        made.setId(species.name), made.setCompartment("cell"), made.setConstant(False)
        made.setInitialAmount(float(species.initial))
        made.setHasOnlySubstanceUnits(True), made.setBoundaryCondition(False)
    for parameter in model.parameters:
        made = target.createParameter()
        made.setId(parameter.name), made.setValue(parameter.value), made.setConstant(True)
    for number, reaction in enumerate(model.reactions):
        made = target.createReaction()
        made.setId(f"r{number}"), made.setReversible(False)
        for name, change in reaction.change.items():
            term = made.createProduct() if change > 0 else made.createReactant()
            term.setSpecies(name), term.setStoichiometry(abs(change)), term.setConstant(True)
        formula = str(reaction.flux).replace("**", "^")
        made.createKineticLaw().setMath(libsbml.parseL3Formula(formula))
    peer = roadrunner.RoadRunner(libsbml.writeSBMLToString(document))
    peer.timeCourseSelections = list(model.species_names)
    peer.integrator.maximum_num_steps = 10**6
    return peer


def by_scipy(model: crnlang.Model, constants: np.ndarray, times: np.ndarray) -> np.ndarray:
    symbols = [
        sympy.Symbol(name, real=True) for name in (*model.species_names, *model.constant_names)
    ]
    fluxes = sympy.lambdify(symbols, [reaction.flux for reaction in model.reactions])
    matrix = stoichiometry(model).astype(float)
    start = [float(evaluate(s.initial, by_name(model, constants))) for s in model.species]

    def slope(_: float, x: np.ndarray) -> np.ndarray:
        return matrix @ fluxes(*x.tolist(), *constants.tolist())

    return solve_ivp(slope, times[[0, -1]], start, "LSODA", times, rtol=3e-13, atol=1e-19).y.T


def by_peer(
    peer: roadrunner.RoadRunner, constants: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, float]:
    """The amounts, and the CPU seconds of one solve."""
    paths, spent = [], 0.0
    for row in constants:
        peer.reset()
        peer.model.setGlobalParameterValues(row)
        start = time.process_time()
        path = peer.simulate(0, times[-1], len(times))
        spent += time.process_time() - start
        paths.append(np.array(path))
    return np.array(paths), spent / len(constants)


def error(paths: np.ndarray, exact: np.ndarray) -> float:
    """The largest error, as a share of each species' largest amount."""
    return float((np.abs(paths - exact) / np.abs(exact).max(axis=1, keepdims=True)).max())


def compare(name: str, text: str, end: float, batch: int, stiff_choices: tuple[bool, ...]) -> Row:
    model, times = crnlang.parse(text), np.linspace(0, end, 51)
    values = np.array([parameter.value for parameter in model.parameters])
    constants = values * 2 ** np.random.default_rng(1).uniform(-1, 1, (batch, len(values)))
    checked = constants[:CHECKED_ROWS]
    exact = np.array([by_scipy(model, row, times) for row in checked])
    solver, peer = OdeSolver(model), peer_for(model)
    ours = error(solver.solve(checked, times).amounts, exact)
    trials = []
    for stiff in stiff_choices:
        peer.integrator.stiff = stiff
        for tolerance in 10 ** -np.arange(6, 13, 0.5):
            peer.integrator.relative_tolerance = tolerance
            peer.integrator.absolute_tolerance = tolerance * 1e-2 * exact.max(axis=1).min()
            if (theirs := error(by_peer(peer, checked, times)[0], exact)) <= 2 * ours:
                break
        cost = min(by_peer(peer, constants[: batch // 4], times)[1] for _ in range(2))
        trials.append((cost, f"libRoadRunner, {'BDF' if stiff else 'Adams'}, error {theirs:.0e}"))
    cost, baseline = min(trials)
    spent = cpu_seconds(lambda: solver.solve(constants, times)) / batch
    return Row(f"{name}, a solve, error {ours:.0e}", 1e3 * spent, baseline, 1e3 * cost, "ms")


def two_cores() -> Row:
    model, times = crnlang.parse(REPRESSILATOR), np.linspace(0, 50, 51)
    solver = OdeSolver(model)
    constants = np.tile([parameter.value for parameter in model.parameters], (8000, 1))
    one, two = (wall_seconds(lambda n=n: solver.solve(constants, times, workers=n)) for n in (1, 2))
    return Row("8,000 repressilator solves, two cores", two, "one core", one, goal=1.8)


def rows() -> Iterator[Row]:
    yield compare("Repressilator, not stiff, 6 species", REPRESSILATOR, 50, 400, (False, True))
    yield compare("Robertson, stiff, 3 species", ROBERTSON, 1e4, 400, (True,))
    yield compare("Kinase cascade, stiff, 16 species", cascade(3), 100, 200, (True,))
    yield compare("Kinase cascade, stiff, 101 species", cascade(20), 100, 64, (True,))
    yield two_cores()


if __name__ == "__main__":
    report(rows())
