"""The account of a model that `crnlang check` prints."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike

from crnlang.errors import CrnlangError, Span
from crnlang.inference.protocols import Options
from crnlang.model.algebra import Algebra
from crnlang.model.conservation import Weights, conservation_laws
from crnlang.model.families import IndexOption
from crnlang.model.literals import as_expression
from crnlang.model.network import Input, Model, Parameter
from crnlang.model.printing import (
    WIDEST_COLUMN,
    Printer,
    name_text,
    number_text,
    scheme_text,
    sum_text,
)
from crnlang.model.priors import build_prior
from crnlang.model.structure import is_stationary
from crnlang.plugins import installed, load_plugin
from crnlang.workflow.loading import model_from
from crnlang.workflow.settings import with_settings

Row = tuple[str, str]


def check(
    model: Model | str | PathLike[str],
    *,
    set: Mapping[str, float] | None = None,
    index: IndexOption | None = None,
    engine: str | None = None,
) -> str:
    """The model's species, reactions and conservation laws, and the methods that apply, as text."""
    return "\n".join(_paragraphs(*with_settings([model_from(model, index)], set, engine)))


def _paragraphs(model: Model) -> Iterator[str]:
    printer = Printer(model.lets, model.species_names)
    yield f"{model.name}: {_headline(model)}"
    yield from _table(
        "Species", [(name_text(s.name), f"= {printer.text(s.initial)}") for s in model.species]
    )
    yield from _table(
        "Parameters", [(name_text(p.name), _parameter(p, printer)) for p in model.parameters]
    )
    yield from _table("Inputs", [(name_text(i.name), _input(i, printer)) for i in model.inputs])
    yield from _table(
        "Reactions", [(scheme_text(r), f"@ {printer.rate(r)}") for r in model.reactions]
    )
    yield from _table("Events", [(printer.event(event), "") for event in model.events])
    if laws := conservation_laws(model):
        yield from _table("Conservation laws", list(_conserved(laws, model, printer)))
    else:
        reason = "not listed, as the network is too large and entangled" if laws is None else "none"
        yield f"\nConservation laws: {reason}"
    yield from _table(
        "Observables",
        [
            (
                name_text(o.name),
                f"~ {printer.law(o.noise)}" if o.noise else f"= {printer.text(o.value)}",
            )
            for o in model.observables
        ],
    )
    yield from _table("Methods", [(name, _verdict(name, model)) for name in installed("method")])
    if not model.fitted:
        yield "\nTo fit a parameter, give it a prior: `param k ~ loguniform(0.1, 10)`"


def _headline(model: Model) -> str:
    reactions = f"{len(model.reactions)} reaction{'s' * (len(model.reactions) != 1)}"
    parts = [f"{len(model.species)} species", reactions, f"{model.dynamics} dynamics"]
    if model.division:
        parts.append(f"dividing every {Printer(model.lets).text(model.division.period)}")
    if model.steady_start:
        parts.append("stationary" if is_stationary(model) else "from a steady start")
    return ", ".join(parts)


def _table(title: str, rows: Sequence[Row]) -> Iterator[str]:
    if rows:
        width = min(WIDEST_COLUMN, max(len(left) for left, _ in rows))
        yield "\n".join([f"\n{title}", *(f"  {a:{width}}  {b}".rstrip() for a, b in rows)])


def _parameter(parameter: Parameter, printer: Printer) -> str:
    parts = [] if parameter.value is None else [f"= {number_text(parameter.value)}"]
    if parameter.prior:
        parts.append(f"~ {printer.law(parameter.prior)}")
        if smallest := getattr(build_prior(parameter.prior), "smallest", None):
            parts.append(f"(smallest = {smallest:g})")
    return " ".join(parts)


def _input(given: Input, printer: Printer) -> str:
    if given.law:
        return f"~ {printer.law(given.law)}, drawn for each cell"
    return "from the data" if given.value is None else f"= {number_text(given.value)}"


def _conserved(laws: Sequence[Weights], model: Model, printer: Printer) -> Iterator[Row]:
    algebra = Algebra()
    initial = {s.name: algebra.take(s.initial) for s in model.species}
    reset = {assignment.name for event in model.events for assignment in event.assignments}
    reset.update(model.division.species if model.division else ())
    for law in laws:
        if reset.isdisjoint(law):
            total = algebra.add(*(algebra.multiply(law[name], initial[name]) for name in law))
            yield sum_text(law), f"= {printer.text(as_expression(total))}"
        else:
            yield (
                sum_text(law),
                "is constant between events" + " and divisions" * bool(model.division),
            )


def _verdict(name: str, model: Model) -> str:
    try:
        load_plugin("method", name)().check(model, None, Options())
    except CrnlangError as error:
        line = f" (line {error.where.line})" if isinstance(error.where, Span) else ""
        return f"no: {error.message}{line}"
    except ImportError as error:
        return f"no: it is installed, but cannot be imported ({error})"
    return "yes"
