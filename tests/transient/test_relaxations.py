import numpy as np
import pytest
from scipy import stats

from crnlang.backends.cme.relaxations import compile_relaxation
from crnlang.backends.cme.statistics import Refinement, Statistics, Targets
from crnlang.errors import UnsupportedError
from support.time_course import DenseOracle, boxes, constants_of, model_of, random_network

GENE = (
    "species Off = 1, On, M; param made = 4; Off <-> On @ 0.7, 1.3; M -> 0 @ 0.8; observe n = M; "
)


def distance(model, queries, law, kind, made=1.0, **settings):
    """The least gap, over every time and count, between distribution functions."""
    blocks = [np.triu(np.ones((len(q.outcomes) + 1, len(q.outcomes) + 1))) for q in queries]
    sizes = np.cumsum([0, *map(len, blocks)])
    features = np.zeros((sizes[-1], sizes[-1]))
    for block, start in zip(blocks, sizes, strict=False):
        features[start : start + len(block), start : start + len(block)] = block
    parts = np.split(law, np.cumsum([len(query.outcomes) for query in queries])[:-1])
    target = np.concatenate([np.append(part, 1 - part.sum()) for part in parts]) @ features
    refinement = Refinement(1e-6, lambda: constants_of(model), **settings)
    relaxation = compile_relaxation(
        model, queries, Statistics(features, sizes, "max"), kind, refinement
    )
    constants = constants_of(model, made=made * model.parameters[0].value)
    nearest = relaxation.nearest(constants, Targets(target[None], np.zeros(1, int), 1), np.inf, 1)
    # NaN is a failure of the LP's solver, but `tight` rejects so a law far beyond the outcomes.
    gap = nearest.distances.max()
    return np.inf if kind == "tight" and np.isnan(gap) else gap


def check_random_network(seed):
    model = model_of(random_network(np.random.default_rng(seed)))
    queries = boxes(model, [1, 2], [14])
    wider = DenseOracle(model, 60, switches=(0.5, 1)).probabilities(boxes(model, [1, 2], [28]))
    law = wider.reshape(2, -1)[:, :15].ravel()
    # The LP holds counts up to 28, and so may miss the mass beyond them.
    truncation_error = 1 - wider.reshape(2, -1).sum(axis=1).min()
    found = {
        k: [distance(model, queries, law, k, f) for f in (1, 10, 100)] for k in ("tight", "lp")
    }
    for true, tenfold, hundredfold in found.values():
        assert true < 1e-5 + truncation_error
        assert np.min([tenfold, hundredfold]) > 0.02
    return found


@pytest.mark.parametrize("seed", [1])
def test_the_truth_is_inside_and_excess_production_outside(seed):
    check_random_network(seed)


@pytest.mark.study
def test_the_same_on_many_random_networks():
    found = [check_random_network(seed) for seed in range(100, 112)]
    for kind in ("tight", "lp"):
        gaps = np.array([each[kind] for each in found])
        print(
            f"{kind}: truth within {gaps[:, 0].max():.1e}; 10x, 100x at least {gaps[:, 1:].min(0)}"
        )


@pytest.mark.parametrize("start", ["", "start steady", "start steady; divide every 2: M"])
def test_a_finer_mesh_never_loosens_the_lp(start):
    model = model_of(GENE + "On -> On + M @ made * piecewise(0.5, 0.7: 1); " + start)
    queries = boxes(model, [2], [10])
    law = DenseOracle(model, 40, switches=(0.7,)).probabilities(queries)
    gaps = [distance(model, queries, law, "lp", 1.6, mesh=mesh) for mesh in (2, 0.9, 0.5, 0.2)]
    exact = distance(model, queries, law, "tight", 1.6)
    assert (np.diff([*gaps, exact]) > -1e-7).all()
    assert gaps[0] < 0.01 < gaps[-1]


def test_more_weights_tighten_the_lp():
    model = model_of(GENE + "On -> On + M @ made")
    queries = boxes(model, [2], [10])
    law = DenseOracle(model, 40).probabilities(queries)
    gaps = [
        distance(model, queries, law, "lp", 1.6, mesh=0.25, rho=rho) for rho in [(0,), (1, 2, 3)]
    ]
    assert gaps[0] + 0.01 < gaps[1]


def test_the_lp_follows_events_and_hidden_species():
    model = model_of(
        "species M, P; param made = 2; 0 -> M @ made; M -> 0 @ 4; M -> M + P @ 1; P -> 0 @ 2; "
        "at t = 1: P = P + 2; observe n = P"
    )
    queries = boxes(model, [1, 2], [5])
    law = DenseOracle(model, {"M": 14, "P": 22}).probabilities(queries)
    assert distance(model, queries, law, "lp", mesh=0.5, rho=(1,)) < 1e-4
    assert distance(model, queries, law, "lp", 20, mesh=0.5, rho=(1,)) > 0.05


def test_labelled_molecules_start_at_zero_in_the_lp():
    model = model_of(
        "species M; param made = 1; 0 -> M @ piecewise(0, 0: made); M -> 0 @ 0.1; start steady"
    )
    law = stats.poisson.pmf(np.arange(11), 5)
    assert distance(model, boxes(model, [0.1], [10]), law, "lp") > 0.4


def test_the_lp_refuses_smooth_rates():
    model = model_of(GENE + "On -> On + M @ made * exp(-t)")
    with pytest.raises(UnsupportedError, match="--relaxation tight") as caught:
        distance(model, boxes(model, [1], [3]), np.zeros(4), "lp")
    assert caught.value.where.line == 6
