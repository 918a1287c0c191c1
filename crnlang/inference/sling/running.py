"""Run the sampler on a problem, and put what it found into a posterior."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from crnlang.arrays import Floats
from crnlang.inference.protocols import Context, Options
from crnlang.inference.sling import tables
from crnlang.inference.sling.design import Designs, search_designs
from crnlang.inference.sling.sampling import Sample, sample_posterior
from crnlang.inference.sling.space import Space
from crnlang.inference.sling.targets import Budget, Loss, Problem, Scorer, Target
from crnlang.model.network import Parameter
from crnlang.posterior import Posterior

_NAMES_SHOWN = 5
_MORE_WORK = "Raise --max-evaluations, or any limit set by --max-time."


def find_links(
    parameters: Sequence[Parameter],
    space: Space,
    problem: Problem,
    options: Options,
    context: Context,
) -> Posterior:
    budget = Budget.of(problem.effort, options)
    sample = sample_posterior(space, problem, budget, options, context)
    distances = _distances(sample.misfit) if problem.is_distance else sample.misfit
    links = tables.link_table(space, parameters, sample)
    topologies = tables.topology_table(
        space, parameters, sample.particles, distances, len(distances)
    )
    found = {
        "links": links,
        "topologies": tables.with_values(topologies, parameters, sample.particles),
    }
    tolerance = options.tolerance[-1] if options.tolerance else None
    warnings = tuple(_disagreement(links))
    return _posterior(parameters, sample, budget, tolerance, found, warnings)


def find_designs(
    parameters: Sequence[Parameter],
    space: Space,
    quick: Scorer,
    accurate: Scorer,
    effort: int,
    options: Options,
    context: Context,
) -> Posterior:
    budget = Budget.of(effort, options)
    designs = search_designs(space, Target(quick, Loss(), budget), accurate, options, context)
    sample, draws = designs.sample, len(designs.sample.misfit)
    particles = np.concatenate([sample.particles, designs.particles])
    distances = _distances(np.concatenate([sample.misfit, designs.misfit]))
    table = tables.topology_table(space, parameters, particles, distances, draws)
    table["goal"] = table.index >= draws
    table["minimal"] = table.index.isin(draws + np.flatnonzero(designs.minimal))
    table = table.sort_values(
        ["minimal", "goal", "links", "distance"],
        ascending=[False, False, True, True],
        kind="stable",
    )
    found = {
        "links": tables.link_table(space, parameters, sample),
        "topologies": tables.with_values(table, parameters, particles),
    }
    warnings = tuple(_shortfalls(designs))
    return _posterior(parameters, sample, budget, designs.tolerance, found, warnings)


def _distances(misfit: Floats) -> Floats:
    return np.sqrt(2 * misfit)


def _posterior(
    parameters: Sequence[Parameter],
    sample: Sample,
    budget: Budget,
    tolerance: float | None,
    found: dict[str, pd.DataFrame],
    warnings: tuple[str, ...],
) -> Posterior:
    if sample.cut_short:
        warnings += (f"The run reached --max-time, and kept only {len(sample.misfit):,} draws.",)
    return Posterior(
        names=tuple(parameter.name for parameter in parameters),
        draws=sample.particles,
        ess=tables.effective_draws(sample),
        evaluations=budget.used,
        tolerance=tolerance,
        chains=sample.chains,
        warnings=warnings,
        counts={"failed evaluations": budget.failed} if budget.failed else {},
        tables={name: table for name, table in found.items() if len(table)},
    )


def _disagreement(links: pd.DataFrame) -> Iterator[str]:
    names = list(links["parameter"][links["error"] > tables.LARGEST_ERROR])
    if names:
        others = f" and {len(names) - _NAMES_SHOWN} more" * (len(names) > _NAMES_SHOWN)
        yield (
            f"The chains disagree about {', '.join(names[:_NAMES_SHOWN])}{others}, so those "
            f"probabilities may be off by {2 * tables.LARGEST_ERROR:g} or more. {_MORE_WORK}"
        )


def _shortfalls(designs: Designs) -> Iterator[str]:
    if not len(designs.misfit):
        yield f"No design met the goal. Widen the priors, or search for longer. {_MORE_WORK}"
    if designs.untested:
        yield (
            f"The budget ended before {designs.untested:,} designs that may be minimal were "
            f"tested, so they are not marked. {_MORE_WORK}"
        )
