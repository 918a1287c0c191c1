"""Check that the master equation can represent a model, and keep only what its queries can see."""

from collections.abc import Sequence
from dataclasses import replace

from crnlang.backends.cme.chain import chain_for
from crnlang.backends.cme.outcomes import known_values, observed_expressions
from crnlang.backends.cme.protocols import Query
from crnlang.errors import DataError, UnsupportedError
from crnlang.model.evaluation import evaluate
from crnlang.model.expressions import names_in
from crnlang.model.network import Model, Term, TriggeredEvent

OTHER_ENGINES = "use `--engine ssa` to simulate, or `--method abc` to infer"


def reduce_model(model: Model, queries: Sequence[Query]) -> Model:
    """The model without the species that cannot affect these queries, which share their inputs."""
    names = sorted({name for query in queries for name in query.observables})
    wanted = {name for value in observed_expressions(model, names) for name in names_in(value)}
    while True:
        chain = chain_for(model, model.reactions, wanted)
        assignments = [a for e in model.events for a in e.assignments if a.name in chain.species]
        read = {name for assignment in assignments for name in names_in(assignment.value)}
        if read <= wanted:
            break
        wanted |= read

    def kept(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(term for term in terms if term.species in chain.species)

    events = (
        replace(event, assignments=tuple(a for a in event.assignments if a.name in chain.species))
        for event in model.events
    )
    division = model.division
    if division:
        halved = tuple(name for name in division.species if name in chain.species)
        division = replace(division, species=halved if model.steady_start else ())
    reduced = replace(
        model,
        species=tuple(species for species in model.species if species.name in chain.species),
        reactions=tuple(
            replace(r, reactants=kept(r.reactants), products=kept(r.products))
            for r in chain.reactions
        ),
        events=tuple(event for event in events if event.assignments),
        division=division,
    )
    _refuse_triggers(reduced)
    _check_ages(reduced, queries)
    return reduced


def _refuse_triggers(model: Model) -> None:
    for event in model.events:
        if isinstance(event, TriggeredEvent):
            message = "the master equation cannot represent a `when` event"
            raise UnsupportedError(message, event.span, OTHER_ENGINES)


def _check_ages(model: Model, queries: Sequence[Query]) -> None:
    known = known_values(model, queries[0].inputs)
    if not model.division or not names_in(model.division.period) <= known.keys():
        return
    period = float(evaluate(model.division.period, known))
    for query in queries:
        if not 0 <= query.time <= period:
            raise DataError(
                f"no cell has the age {query.time:g}: cells divide at {period:g}",
                model.division.span,
                f"with `divide`, a time is the cell's age, from 0 to {period:g}",
            )
