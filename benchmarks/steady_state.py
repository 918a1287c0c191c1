"""The main job on real genes: the exact method, SFABC, and its feasibility test."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from harness import EXAMPLES, PUBLIC_DATA, Row, cpu_seconds, report
from peers.txburst import point_estimate

import crnlang
from crnlang.backends.cme import lp
from crnlang.backends.cme.cone import Cone
from crnlang.backends.cme.statistics import Targets
from crnlang.backends.cme.steady import SteadyLaws
from crnlang.backends.cme.steady_lp import SteadyConstraints
from crnlang.backends.cme.tight import RayRelaxation
from crnlang.inference.conditions import Conditions
from crnlang.inference.coordinates import Coordinates
from crnlang.inference.distances import Moments
from crnlang.model.constants import constants_for
from crnlang.observations import Observations

MODEL = crnlang.load(EXAMPLES / "telegraph.crn")
infer = partial(crnlang.infer, MODEL, seed=1, workers=1, quiet=True)


def synthetic(cells: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    return rng.poisson(70 * rng.beta(1, 4, cells)).astype(float)


def gene_rows() -> Iterator[Row]:
    if not PUBLIC_DATA.is_dir():
        return
    names = pd.read_csv(PUBLIC_DATA / "larsson/cast_exact_posterior.csv").gene.unique()
    table = pd.read_csv(PUBLIC_DATA / "larsson/cast.csv", usecols=names)
    genes = [table[name].dropna().to_numpy() for name in names]

    def median(job: object, repeats: int) -> float:
        return float(np.median([cpu_seconds(partial(job, gene), repeats) for gene in genes]))

    peer = median(point_estimate, 2)
    yield Row(
        "Exact posterior, median real gene", median(infer, 3), "txburst-style point estimate", peer
    )
    sfabc = median(partial(infer, method="sfabc"), 1)
    yield Row("SFABC posterior, median real gene", sfabc, "One core-second", 1.0, goal=1)


def scaling_rows() -> Iterator[Row]:
    for cells in (1000, 10_000):
        counts = synthetic(cells)
        ours, peer = (
            cpu_seconds(partial(infer, counts)),
            cpu_seconds(partial(point_estimate, counts), 1),
        )
        yield Row(f"Exact posterior, {cells:,} cells", ours, "txburst-style point estimate", peer)


def feasibility_costs(cells: int) -> tuple[float, float]:
    """Microseconds for one test on counts up to 100: by rays, and in GLOP's solve alone."""
    counts, rng = synthetic(cells).clip(max=50), np.random.default_rng(1)
    counts[0] = 50
    conditions = Conditions((MODEL,), Observations(("count",), counts[:, None]))
    comparison = Moments().compare_laws(conditions, pilot=None)
    cone = Cone(SteadyLaws(MODEL, comparison.queries), np.ones(3, dtype=int))
    space = Coordinates.of(MODEL)
    constants = constants_for(MODEL, space.to_values(space.draw(4096, rng)))
    targets = Targets(comparison.resamplings[0].draw(4096, rng), np.arange(4096), 1)
    rays = RayRelaxation(cone, comparison.statistics)
    fast = cpu_seconds(lambda: rays.nearest(constants, targets, 4.0, 1), 5) / 4096
    constraints = SteadyConstraints([cone], comparison.queries)
    programs = [
        lp.distance_program(constraints.polytope(row), comparison.statistics, target)
        for row, target in zip(constants[:200], targets.pool, strict=False)
    ]
    return 1e6 * fast, 1e6 * cpu_seconds(lambda: list(map(lp.solve_program, programs)), 2) / 200


def feasibility_rows() -> Iterator[Row]:
    for cells in (200, 100_000):
        fast, plain = feasibility_costs(cells)
        yield Row(
            f"Feasibility test, 100 counts, {cells:,} cells", fast, "GLOP's solve", plain, "µs", 100
        )


def rows() -> Iterator[Row]:
    for part in (gene_rows, scaling_rows, feasibility_rows):
        yield from part()


if __name__ == "__main__":
    report(rows())
