"""The SBML Test Suite (github.com/sbmlteam/sbml-test-suite). Each case compiles a kernel."""

from collections import Counter

import numpy as np
import pytest

import crnlang
from crnlang.errors import UnsupportedError
from support.sbml_files import SuiteCase

RUNS = 10_000


def numbers_in(folder):
    return sorted(path.name[:5] for path in folder.glob("*-settings.txt"))


def follows_the_time_course(case, **options):
    """By the suite's own tolerances."""
    table = crnlang.simulate(
        crnlang.load(case.path),
        engine="ode",
        times=case.times,
        species=True,
        workers=1,
        quiet=True,
        **options,
    )
    absolute, relative = float(case.settings["absolute"]), float(case.settings["relative"])
    return np.allclose(table[case.species], case.expected[case.species], relative, absolute)


def standard_errors(case, **options):
    """How far the means and the variances are from the exact ones, at each time.

    The variance's standard error comes from the fourth moment, as some cases are heavy-tailed.
    """
    table = crnlang.simulate(
        crnlang.load(case.path),
        engine="ssa",
        times=case.times,
        cells=RUNS,
        track=True,
        species=True,
        seed=1,
        workers=1,
        quiet=True,
        **options,
    )
    scores = []
    for name in case.species:
        amounts = table.pivot(index="cell", columns="time", values=name).to_numpy(float)
        mean, sd = (case.expected[f"{name}-{part}"].to_numpy() for part in ("mean", "sd"))
        assert np.allclose(amounts[:, sd == 0], mean[sd == 0])
        gaps, sd = (amounts - mean)[:, sd > 0], sd[sd > 0]
        squares = gaps**2
        scores.append(
            [
                gaps.mean(0) / sd,
                (squares.mean(0) - sd**2) / squares.std(0),
                (gaps.var(0) / sd**2 - 1) / np.sqrt(2),
            ]
        )
    return np.abs(np.hstack(scores)) * np.sqrt(RUNS)


def test_every_case_is_read_or_refused_by_name(public_data):
    folder = public_data / "sbml" / "deterministic"
    core = (folder / "core.txt").read_text().split()
    refused = set()
    for number in numbers_in(folder):
        try:
            crnlang.load(SuiteCase(folder, number).path)
        except UnsupportedError:
            refused.add(number)
    assert core
    assert refused.isdisjoint(core)


def test_one_time_course(public_data):
    case = SuiteCase(public_data / "sbml" / "deterministic", "01019")
    assert follows_the_time_course(case)
    assert not follows_the_time_course(case, set={"kf": 1.11})


def test_one_stochastic_case(public_data):
    case = SuiteCase(public_data / "sbml" / "stochastic", "00001")
    assert standard_errors(case)[:2].max() < 4.5
    assert standard_errors(case, set={"Mu": 0.111})[:2].max() > 4.5


@pytest.mark.study
def test_deterministic_cases_pass_or_are_refused(public_data):
    folder = public_data / "sbml" / "deterministic"
    outcomes = {}
    for number in numbers_in(folder):
        try:
            passed = follows_the_time_course(SuiteCase(folder, number))
            outcomes[number] = "passed" if passed else "wrong"
        except UnsupportedError:
            outcomes[number] = "refused"
    core = (folder / "core.txt").read_text().split()
    print(f"all: {Counter(outcomes.values())}; core: {Counter(outcomes[n] for n in core)}")
    assert [number for number, outcome in outcomes.items() if outcome == "wrong"] == []
    assert {outcomes[number] for number in core} == {"passed"}


@pytest.mark.study
def test_stochastic_cases_pass(public_data):
    folder = public_data / "sbml" / "stochastic"
    largest = {}
    for number in numbers_in(folder):
        means, variances, as_if_normal = standard_errors(SuiteCase(folder, number))
        largest[number] = max(means.max(), variances.max())
        print(
            f"{number}: at most {largest[number]:.2f} standard errors; "
            f"{(means < 3).mean():.0%} of means in ±3, "
            f"{(as_if_normal < 5).mean():.0%} of variances in ±5"
        )
    assert max(largest.values()) < 4.5
