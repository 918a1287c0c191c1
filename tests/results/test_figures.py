from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from crnlang import OptionError
from crnlang.observations import Observations
from crnlang.posterior import Predictive
from crnlang.results.assessment import assess
from crnlang.results.figures.axes import spanning
from crnlang.results.figures.catalogue import choose_chart
from crnlang.results.figures.marks import Line, Shape, Text
from crnlang.results.figures.svg import as_svg
from crnlang.results.report import report_page
from crnlang.results.style import BLUE, RED
from support.fits import (
    birth_death,
    conjugate_posterior,
    fit_of,
    grid_fit,
    network_fit,
    poisson_counts,
    single_fit,
)

ANY = {"gene": None, "group": None, "model": None}


def time_course(dynamics="jump"):
    rng = np.random.default_rng(0)
    times, dose = np.repeat([1.0, 2, 4], 40), np.tile([1.0, 2], 60)
    stack = rng.poisson((times * dose)[:, None] * [1, 3], (21, 120, 2)).astype(float)
    stack[0, ::7, 1] = np.nan
    data = Observations(("new", "old"), stack[0], times, {"dose": dose})
    predictive = Predictive(np.arange(120), stack[1:])
    posterior = conjugate_posterior(poisson_counts(), predictive=predictive)
    model = replace(birth_death(), dynamics=dynamics)
    return fit_of([model], [assess([model], data, [posterior], method="exact")])


@pytest.mark.parametrize(
    ("build", "kinds"),
    [
        (single_fit, ["marginals", "predictive", "pairs", "trace"]),
        (time_course, ["trend", "joint"]),
        (lambda: time_course("ode"), ["predictive"]),
        (network_fit, ["network", "links", "topologies"]),
        (lambda: grid_fit(groups=("a", "b"), supports=(0, -1)), ["models", "ratios", "marginals"]),
        (lambda: grid_fit(genes=("A", "B"), groups=("a", "b")), ["genes", "ratios"]),
    ],
)
def test_python_gives_the_figures_of_the_report(build, kinds, tmp_path):
    fit = build()
    page = report_page(fit)
    for kind in kinds:
        chart = choose_chart(fit, kind, ANY)
        drawing = as_svg(chart)
        assert drawing in page
        assert ElementTree.fromstring(drawing).tag == "svg"
        assert "nan" not in drawing
        figure = fit.plot(kind)
        labels = [panel.x.label for panel, *_ in chart.placed()]
        assert [axes.get_xlabel() for axes in figure.axes] == labels
    figure.savefig(tmp_path / "figure.pdf")


def test_the_default_figure_shows_itself_in_a_notebook():
    figure = single_fit().plot()
    assert [axes.get_xlabel() for axes in figure.axes] == ["birth", "spare", "level", "count"]
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_the_marginal_and_its_prior_are_the_true_densities_on_one_scale():
    fit = single_fit(draws=np.random.default_rng(0).gamma(30, 0.5, (20_000, 2)))
    panel = choose_chart(fit, "marginals", ANY).panels[0]
    posterior, prior = (mark for mark in panel.marks if isinstance(mark, Line))
    width = np.log(panel.x.high / panel.x.low)
    for line, law in ((posterior, stats.gamma(30, scale=0.5)), (prior, stats.gamma(2, scale=10))):
        expected = law.pdf(line.x) * line.x * width
        assert line.y == pytest.approx(expected, abs=0.05 * expected.max())


def test_arrows_end_at_their_targets_and_show_the_sign():
    fit = network_fit()
    marks = choose_chart(fit, "network", ANY).panels[0].marks
    nodes = {mark.text: complex(mark.x, mark.y) for mark in marks if isinstance(mark, Text)}

    def nearest(x, y):
        return min(nodes, key=lambda name: abs(nodes[name] - complex(x, y)))

    shafts = [m for m in marks if isinstance(m, Line) and m.colour in (BLUE, RED) and len(m.x) > 2]
    drawn = {(nearest(m.x[0], m.y[0]), nearest(m.x[-1], m.y[-1]), m.colour) for m in shafts}
    likely = fit.links[fit.links["probability"] >= 0.25]
    inks = likely["sign"].map({1: BLUE, -1: RED})
    assert drawn == set(zip(likely["source"], likely["target"], inks, strict=True))
    heads = [mark for mark in marks if isinstance(mark, Shape) and mark.colour == BLUE]
    assert len(heads) == (likely["sign"] > 0).sum()


@pytest.mark.parametrize("value", [0.0, 1.0, 1e-13, 1e9, np.inf, np.nan])
def test_degenerate_draws_still_give_a_report(value):
    assert "Verdict" in report_page(single_fit(draws=np.full((50, 2), value)))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.floats(-30, 30), st.floats(-9, 4), st.booleans())
def test_any_range_gets_distinct_ticks_inside_it(power, relative, log):
    low = 10**power
    axis = spanning([low, low * (1 + 10**relative)], "", log)
    texts = [text for _, text in axis.ticks]
    assert 2 <= len(set(texts)) == len(texts) <= 7
    assert all(-1e-5 <= axis.share(value) <= 1 + 1e-5 for value, _ in axis.ticks)


def test_asking_for_a_missing_figure_says_what_there_is():
    with pytest.raises(OptionError, match="pairs"):
        single_fit().plot("pair")
    with pytest.raises(OptionError, match="it has: overview, marginals"):
        single_fit().plot("network")
    genes = grid_fit(genes=("Nanog", "Sox2"))
    with pytest.raises(OptionError, match="gene="):
        genes.plot("pairs")
    with pytest.raises(OptionError, match="Nanog"):
        genes.plot("pairs", gene="nanog")
