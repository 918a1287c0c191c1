"""The source of one Langevin step: Heun's method, at a length that each cell adapts.

The length is settled before the step's noise is drawn, so that adapting it biases nothing. Means
and covariances of linear networks are right to second order.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import sympy

from crnlang.backends.simulation import slots
from crnlang.backends.simulation.diffusion import channels_of, diffusion_rate
from crnlang.backends.simulation.intervals import bounds
from crnlang.backends.simulation.steps import REACH, Program, Writer
from crnlang.model import expressions as ex
from crnlang.model.expressions import TIME, Expr, names_in, symbol
from crnlang.model.network import Model

FIXED_STEP = symbol("fixed step")

# The step times the fastest relaxation rate. Stationary variances are off by a quarter of its
# square, 0.6%, in the fastest mode and by less in all others.
_STIFFNESS = 0.15
# The gap allowed between Euler's and Heun's drift, in Poisson standard deviations. Over a whole
# transient, the mean then errs by about a third of this.
_TOLERANCE = 0.03
_RELATIVE_SCALE = 1e-4  # Above 1e8 molecules the noise no longer sets the scale.
_FEWEST_STEPS = 16  # In a leg.
_TRIGGER_RESOLUTION = 0.3  # Molecules.


def langevin_program(model: Model, still: bool, fixed: bool, tracks: bool) -> Program:
    """With `tracks` it also has `peek`, which shows the path at `STOP`, within a step."""
    scheme = _Scheme(Writer(model, still), fixed)
    scheme.write_step()
    if tracks:
        scheme.write_peek()
    return scheme.writer.program(len(model.species) + len(scheme.channels) if tracks else 0)


def lockstep_program(model: Model, still: bool) -> Program:
    """A fixed step that reads its normals from `r`, and stands still at the end of the leg."""
    writer = Writer(model, still)
    scheme, time = _Scheme(writer, fixed=True), writer.read(slots.TIME)
    reach = scheme.fixed_reach()
    length = writer.let(f"{reach} - {time}")
    root = writer.let(f"sqrt({length})")
    kicks = [writer.let(f"{root} * r[{i}]") for i in range(len(scheme.channels))]
    for index, amount in enumerate(scheme.moved(length, kicks)[1]):
        writer.write(slots.STATE + index, amount)
    writer.write(slots.TIME, reach)
    writer.finish("step")
    return writer.program()


class _Scheme:
    def __init__(self, writer: Writer, fixed: bool) -> None:
        self.writer = writer
        self.fixed = fixed
        model = writer.model
        self.channels = channels_of(model)
        self.reactions = [replace(r, rate=writer.rate(r.rate)) for r in model.reactions]
        self.rates = [diffusion_rate(r, set(model.species_names)) for r in self.reactions]

    def write_step(self) -> None:
        writer, let = self.writer, self.writer.let
        time, end = writer.read(slots.TIME), writer.read(slots.END)
        reach, accepted = (self.fixed_reach(), "True") if self.fixed else self._adaptive_reach()
        length = let(f"{reach} - {time}")
        normals, random_state = self._normals(0)
        root = let(f"sqrt({length})")
        guess, amounts = self.moved(length, [let(f"{root} * {normal}") for normal in normals])
        finite = self._all_finite(amounts)
        reached = let(f"select({accepted}, select({finite}, {reach}, nan), {time})")
        next_time = let(f"select({time} < {end}, {reached}, inf)")
        allowed = writer.may_move(next_time)
        if not self.fixed:
            writer.write_if(allowed, slots.WINDOW, self._next_window)
        moves = let(f"{allowed} & {accepted}")
        # After a fault the cell keeps the amounts at which a rate was invalid, for the message.
        blamed = let(f"({next_time} != {next_time}) & {self._all_finite(guess)}")
        chosen = [
            let(f"select({moves}, {new}, select({blamed}, {tried}, {old}))")
            for new, tried, old in zip(amounts, guess, writer.amounts(), strict=True)
        ]
        writer.commit(next_time, chosen, random_state, reach)

    def write_peek(self) -> None:
        """Take part of the step, along a Brownian bridge: looking must not change the path."""
        writer, let = self.writer, self.writer.let
        time, stop, reach, seen_at = map(
            writer.read, (slots.TIME, slots.STOP, slots.NEXT, slots.SHOWN_AT)
        )
        shown = writer.first_constant + len(writer.hoister.constants)
        first_bridge = shown + len(writer.model.species)
        seen = let(f"{seen_at} > {time}")
        since = let(f"select({seen}, {seen_at}, {time})")
        share = let(f"({stop} - {since}) / ({reach} - {since})")
        spread, root = let(f"sqrt({share} * ({reach} - {stop}))"), let(f"sqrt({reach} - {time})")
        (whole_step, _), (fresh, random_state) = self._normals(0), self._normals(2)
        kicks = []
        for index, (normal, extra) in enumerate(zip(whole_step, fresh, strict=True)):
            so_far = let(f"select({seen}, {writer.read(first_bridge + index)}, 0.0)")
            rest = f"({root} * {normal} - {so_far})"
            kicks.append(let(f"{so_far} + {share} * {rest} + {spread} * {extra}"))
            writer.write(first_bridge + index, kicks[-1])
        for index, amount in enumerate(self.moved(let(f"{stop} - {time}"), kicks)[1]):
            writer.write(shown + index, amount)
        for index, word in random_state.items():
            writer.write(index, word, "r")
        writer.write(slots.SHOWN_AT, stop)
        writer.finish("peek")

    def fixed_reach(self) -> str:
        writer, time = self.writer, self.writer.read(slots.TIME)
        (step,) = writer.values([FIXED_STEP], writer.amounts(), time)
        return writer.let(f"minimum({time} + {step}, {writer.read(slots.END)})")

    def moved(self, length: str, kicks: Sequence[str]) -> tuple[list[str], list[str]]:
        """Euler's and Heun's amounts after `length`, given each channel's Brownian increment."""
        writer, let = self.writer, self.writer.let
        time = writer.read(slots.TIME)
        drift, variances = self._terms(writer.amounts(), time)
        later, ahead = self._ahead(length)
        if not self.fixed:
            # The point ahead holds no noise, so this average is still Itô's.
            pairs = zip(variances, self._terms(ahead, later)[1], strict=True)
            variances = [let(f"0.5 * ({now} + {then})") for now, then in pairs]
        noise = self._spread(
            [let(f"sqrt({v}) * {k}") for v, k in zip(variances, kicks, strict=True)]
        )
        guess = [let(f"{x} + {dx}") for x, dx in zip(ahead, noise, strict=True)]
        half = let(f"0.5 * {length}")
        drifts = zip(guess, self._terms(guess, later)[0], drift, strict=True)
        return guess, [let(f"{x} + {half} * ({then} - {now})") for x, then, now in drifts]

    def _all_finite(self, amounts: Sequence[str]) -> str:
        terms = [(1, value) for value in (self.writer.read(slots.TIME), *amounts)]
        return self.writer.let(f"abs({self.writer.total(terms)}) < inf")

    def _ahead(self, length: str) -> tuple[str, list[str]]:
        """The time and the amounts after Euler's step without noise."""
        writer, time = self.writer, self.writer.read(slots.TIME)
        pairs = zip(writer.amounts(), self._terms(writer.amounts(), time)[0], strict=True)
        return writer.let(f"{time} + {length}"), [
            writer.let(f"{x} + {length} * {f}") for x, f in pairs
        ]

    def _terms(self, amounts: Sequence[str], time: str) -> tuple[list[str], list[str]]:
        """Each species' drift, and each channel's variance."""
        writer, rates = self.writer, self.writer.values(self.rates, amounts, time)
        flows = [writer.total([(m, rates[r]) for r, m in c.members]) for c in self.channels]
        sizes = [
            [(m * m, writer.let(f"abs({rates[r]})")) for r, m in c.members] for c in self.channels
        ]
        return self._spread(flows), [writer.total(terms) for terms in sizes]

    def _spread(self, by_channel: Sequence[str], signed: bool = True) -> list[str]:
        """What the channels add up to for each species."""
        terms: list[list[tuple[float, str]]] = [[] for _ in self.writer.model.species]
        for channel, value in zip(self.channels, by_channel, strict=True):
            for species, change in channel.direction:
                terms[species].append((change if signed else abs(change), value))
        return [self.writer.total(sum_) for sum_ in terms]

    def _normals(self, first_word: int) -> tuple[list[str], dict[int, str]]:
        count, let = len(self.channels), self.writer.let
        words, random_state = self.writer.random_words((count + 1) // 2, first_word)
        pairs = [let(f"normals({word})") for word in words]
        return [let(f"{pairs[i // 2]}[{i % 2}]") for i in range(count)], random_state

    def _adaptive_reach(self) -> tuple[str, str]:
        """Where this step would end, and whether that is near enough."""
        writer, let = self.writer, self.writer.let
        time, start, end = map(writer.read, (slots.TIME, slots.START, slots.END))
        window, shortest = writer.window()
        rates = [let(f"{_FEWEST_STEPS:.1f} / ({end} - {start})"), *self._paces()]
        # A pace is infinite or NaN at the foot of a square root. The error check covers that.
        pace = writer.fold("select(({1} > {0}) & ({1} < inf), {1}, {0})", rates, "")
        tried = let(f"maximum(minimum({window}, 1.0 / {pace}), {shortest})")
        reach = let(f"minimum({time} + {tried}, {end})")
        error = let(f"select({writer.triggers_hold_still(reach)}, {self._error(reach)}, 4.0)")
        growth = let(f"select({error} < 20.0, minimum(0.9 / sqrt({error}), 3.0), 0.2)")
        self._next_window = let(f"{tried} * {growth}")
        return reach, let(f"({error} <= 1.0) | ({tried} <= {shortest})")

    def _error(self, reach: str) -> str:
        """How much the drift changes along the step, as a share of what is allowed."""
        writer, let = self.writer, self.writer.let
        time, amounts = writer.read(slots.TIME), writer.amounts()
        length = let(f"{reach} - {time}")
        later, ahead = self._ahead(length)
        ranges = [bounds(rate, REACH) for rate in self.rates]
        swings = writer.values([high - low for low, high in ranges], amounts, time, reach)
        by_channel = [[(abs(m), swings[r]) for r, m in c.members] for c in self.channels]
        timed = self._spread([writer.total(terms) for terms in by_channel], signed=False)
        smooth = any(rate.has(TIME) for rate in self.rates)
        errors = []
        for x, now, then, swing in zip(
            amounts, self._terms(amounts, time)[0], self._terms(ahead, later)[0], timed, strict=True
        ):
            change = f"abs({then} - {now})"
            change = f"maximum({change}, {swing})" if smooth else change
            scale = f"sqrt(abs({x}) + 1.0) + {_RELATIVE_SCALE} * abs({x})"
            errors.append(let(f"{change} / ({scale})"))
        return let(
            f"{writer.fold('maximum({}, {})', errors, '0.0')} * {length} * {0.5 / _TOLERANCE}"
        )

    def _paces(self) -> list[str]:
        """Rates that the step's inverse must reach: for stability, and to meet each trigger."""
        writer, model = self.writer, self.writer.model
        by_species: dict[str, Expr] = dict.fromkeys(model.species_names, sympy.S.Zero)
        by_channel = []
        for channel in self.channels:
            by_channel.append(sympy.S.Zero)
            for number, _ in channel.members:
                rate = self.reactions[number].propensity
                for name, change in self.reactions[number].change.items():
                    if name in names_in(rate):
                        slope = _size(rate.diff(symbol(name))) * abs(change) / _STIFFNESS
                        by_species[name] += slope
                        by_channel[-1] += slope
        paces = dict.fromkeys([*by_species.values(), *by_channel, *self._trigger_paces()])
        constant = [pace for pace in paces if not writer.hoister.varies(pace)]
        varying = [pace for pace in paces if writer.hoister.varies(pace)]
        while len(constant) > 1:  # Pairwise, so that a large network makes no deep tree.
            constant = [reduce(ex.Max, constant[i : i + 2]) for i in range(0, len(constant), 2)]
        return writer.values([*constant, *varying], writer.amounts(), writer.read(slots.TIME))

    def _trigger_paces(self) -> list[Expr]:
        """Steps shorten near a threshold, so that no crossing is missed or overshot."""
        tests = {t for c in self.writer.conditions for t in c.atoms(ex.Less, ex.LessOrEqual)}
        species, paces = self.writer.model.species_names, []
        for test in sorted(tests, key=sympy.default_sort_key):
            gap = test.args[0] - test.args[1]
            if slopes := {
                name: gap.diff(symbol(name)) for name in species if name in names_in(gap)
            }:
                jumps = [
                    sum(slopes.get(n, 0) * c for n, c in r.change.items()) for r in self.reactions
                ]
                pairs = list(zip(jumps, self.rates, strict=True))
                drift = sympy.Add(*(jump * rate for jump, rate in pairs))
                variance = sympy.Add(*(jump**2 * _size(rate) for jump, rate in pairs))
                room = ex.Max(_size(gap), _TRIGGER_RESOLUTION * sum(map(_size, slopes.values())))
                paces.append(2 * _size(drift) / room + 9 * variance / room**2)
        return paces


def _size(value: Expr) -> Expr:
    return abs(value) if value.is_Number else sympy.Abs(value, evaluate=False)
