"""What some models ask of their data: observables, inputs and times."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import sympy

from crnlang.data.table import listing
from crnlang.errors import ModelError
from crnlang.model.network import Model, Observable
from crnlang.model.structure import depends_on_time, is_stationary

TIME = "time"

Domain = Literal["counts", "integers", "positive", "real"]


@dataclass(frozen=True)
class Need:
    name: str
    aliases: tuple[str, ...] = ()  # Other headers that mean it.
    domain: Domain = "real"

    @property
    def headers(self) -> tuple[str, ...]:
        return self.name, *self.aliases


@dataclass(frozen=True)
class Needs:
    observables: tuple[Need, ...]
    all_observed: bool  # False without `observe`: then the species that have a column are.
    inputs: tuple[Need, ...]
    fixed_inputs: tuple[str, ...]
    time: Need
    stationary: bool
    period: float | None  # Of division, where times are ages.
    stochastic: bool

    @classmethod
    def of(cls, models: Sequence[Model]) -> "Needs":
        _require_same_observables(models)
        inputs = [each for model in models for each in model.inputs if each.law is None]
        periods = [_period(model) for model in models if model.division]
        return cls(
            _observables(models),
            any(model.observables for model in models),
            tuple(map(Need, dict.fromkeys(each.name for each in inputs if not each.fixed))),
            tuple(each.name for each in inputs if each.fixed),
            Need(TIME),
            all(is_stationary(m) or not (m.species or depends_on_time(m)) for m in models),
            min(periods, default=None),
            any(model.species and model.dynamics != "ode" for model in models),
        )

    @property
    def every(self) -> tuple[Need, ...]:
        return *self.observables, *self.inputs, self.time


def _require_same_observables(models: Sequence[Model]) -> None:
    declaring = [model for model in models if model.observables]
    for model in models if declaring else ():
        wanted = [observable.name for observable in declaring[0].measured]
        own = [observable.name for observable in model.measured]
        if not {*wanted} <= {*own} or (model.observables and len(own) != len(wanted)):
            message = f"{declaring[0].name} observes {listing(wanted)}, and {model.name}"
            advice = "models can be compared only on the same data: give them the same `observe`"
            raise ModelError(f"{message} {listing(own)}", help=advice)


def _observables(models: Sequence[Model]) -> tuple[Need, ...]:
    by_name = [{observable.name: observable for observable in m.measured} for m in models]
    shared = [o for o in models[0].measured if all(o.name in own for own in by_name)]
    if not shared:
        raise ModelError("there is nothing to observe", help="add a line such as `observe n = X`")
    families = {o.name.partition("[")[0] for o in shared if o.indices}
    order: tuple[Domain, ...] = ("counts", "integers", "positive", "real")
    needs = []
    for observable in shared:
        plain = len(families) == 1 and len(observable.indices) == 1
        domains = (_domain(m, own[observable.name]) for m, own in zip(models, by_name, strict=True))
        strictest = min(domains, key=order.index)
        needs.append(Need(observable.name, observable.indices if plain else (), strictest))
    return tuple(needs)


def _domain(model: Model, observable: Observable) -> Domain:
    if observable.noise:
        laws: dict[str, Domain] = {
            "binomial": "counts",
            "poisson": "counts",
            "lognormal": "positive",
        }
        return laws.get(observable.noise.name, "real")
    terms = [term.as_coeff_Mul() for term in sympy.Add.make_args(observable.value)]
    species = all(x == 1 or (x.is_Symbol and x.name in model.species_names) for _, x in terms)
    if model.dynamics != "jump" or not species or not all(n.is_Integer for n, _ in terms):
        return "real"
    return "counts" if all(n > 0 for n, _ in terms) else "integers"


def _period(model: Model) -> float:
    """Infinite where it depends on something fitted or given for each cell."""
    assert model.division is not None
    fixed = {p.name: p.value for p in model.parameters if not p.prior and p.value is not None}
    period = model.division.period
    period = period.xreplace({s: fixed[s.name] for s in period.free_symbols if s.name in fixed})
    return float("inf") if getattr(period, "free_symbols", None) else float(period)
