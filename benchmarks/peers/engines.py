"""Simulation, with rebop, libRoadRunner, NumPy and SciPy."""

import json
from pathlib import Path
from typing import Any

import numpy as np

DURATION = 5
LANGEVIN_STEP = 0.05


def gillespie(cells: int) -> np.ndarray:
    import rebop

    amounts, reactions = json.loads(Path("network.json").read_text())
    system = rebop.Gillespie()
    for left, right, rate in reactions:
        system.add_reaction(rate, left, right)
    # The inner call skips the xarray Dataset that `run` builds, which takes longer than a cell.
    system.gillespie.set_init(amounts)
    ends = (system.gillespie.run(DURATION, 1, {}, seed=seed)[1] for seed in range(cells))
    return np.array([[end[name][-1] for name in amounts] for end in ends])


def langevin(cells: int) -> np.ndarray:
    """Euler-Maruyama on all cells at once, far faster than GillesPy2's Langevin solver."""
    amounts, reactions = json.loads(Path("network.json").read_text())
    names, rng = list(amounts), np.random.default_rng(1)
    change = np.array([[b.count(n) - a.count(n) for a, b, _ in reactions] for n in names], float)
    state = np.repeat(np.array([*amounts.values()], float)[:, None], cells, axis=1)
    expected = np.empty((len(reactions), cells))
    for _ in range(round(DURATION / LANGEVIN_STEP)):
        for row, (left, _, rate) in zip(expected, reactions, strict=True):
            row[:] = rate * LANGEVIN_STEP
            for name in left:
                row *= state[names.index(name)]
        state += change @ (expected + np.sqrt(abs(expected)) * rng.standard_normal(expected.shape))
    return state.T


def rate_equations(_: int) -> np.ndarray:
    import roadrunner

    runner = roadrunner.RoadRunner("model.xml")  # A second call finds it compiled, as ours does.
    runner.integrator.relative_tolerance, runner.integrator.absolute_tolerance = 1e-8, 1e-10
    return runner.simulate(0, DURATION, 51)


def _feedback_generator() -> Any:
    """The transposed generator on a box of (promoter, mRNA, protein), cut at its walls."""
    from scipy import sparse

    rates, box = json.loads(Path("rates.json").read_text())
    shape = (2, *box)
    state = np.indices(shape).reshape(3, -1)
    on, mrna, protein = state
    moves = [
        ((1, 0, 0), rates["on"] * (1 - on)),
        ((-1, 0, 0), rates["off"] * on * protein),
        ((0, 1, 0), rates["made"] * on),
        ((0, -1, 0), mrna),
        ((0, 0, 1), rates["translated"] * mrna),
        ((0, 0, -1), protein),
    ]
    targets = [np.ravel_multi_index(state + np.c_[[*step]], shape, "clip") for step, _ in moves]
    sources = np.tile(np.arange(len(on)), len(moves))
    flows = sparse.csc_array((np.concatenate([r for _, r in moves]), (np.hstack(targets), sources)))
    return flows - sparse.diags_array(flows.sum(axis=0))


def steady_law(_: int) -> np.ndarray:
    from scipy.sparse.linalg import spsolve

    generator = _feedback_generator()
    rest = spsolve(generator[1:, 1:], -generator[1:, [0]].toarray(), "MMD_AT_PLUS_A")
    return np.append(1, rest) / (1 + rest.sum())


def transient_law(_: int) -> np.ndarray:
    from scipy.sparse.linalg import expm_multiply

    generator = _feedback_generator().tocsr()
    return expm_multiply(DURATION * generator, np.eye(1, generator.shape[0])[0])
