"""A model's reactions and rate equations, as a LaTeX document that needs only amsmath."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence

import sympy

from crnlang.model import expressions as ex
from crnlang.model.algebra import is_held
from crnlang.model.expressions import Expr
from crnlang.model.names import split_name
from crnlang.model.network import Model, Reaction, Term, TimedEvent
from crnlang.model.printing import (
    Binding,
    Printer,
    fraction_parts,
    is_fraction,
    is_negative,
    number_text,
    signed_terms,
)
from crnlang.model.shortcuts import product

_TERMS_IN_A_LINE = 4
_GREEK = (
    *("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "eta", "theta", "iota", "kappa"),
    *("lambda", "mu", "nu", "xi", "pi", "rho", "sigma", "tau", "upsilon", "phi", "chi", "psi"),
    *("omega", "Gamma", "Delta", "Theta", "Lambda", "Xi", "Pi", "Sigma", "Phi", "Psi", "Omega"),
)
_LETTERS = {"\N{MICRO SIGN}": "mu"} | {
    unicodedata.lookup(
        f"GREEK {'CAPITAL' if name.istitle() else 'SMALL'} LETTER {name.upper().replace('MB', 'M')}"
    ): name
    for name in _GREEK
}
_ESCAPES = str.maketrans(
    {letter: rf"\ensuremath{{\{name}}}" for letter, name in _LETTERS.items()}
    | {digit: rf"\ensuremath{{_{value}}}" for value, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")}
    | {special: f"\\{special}" for special in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\^{}", "~": r"\~{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}"}
)
_OPERATORS = {ex.Less: "<", ex.LessOrEqual: r"\le", ex.Equal: "=", ex.And: r"\land", ex.Or: r"\lor"}
_FENCES = {
    sympy.Abs: ("|", "|"),
    sympy.floor: (r"\lfloor", r"\rfloor"),
    sympy.ceiling: (r"\lceil", r"\rceil"),
}


def to_latex(model: Model) -> str:
    printer = _Latex(model)
    lets = [f"{_name(let.name)} &= {printer.form(let.value)[0]}" for let in model.lets]
    sections = {
        "Reactions": [_reaction(reaction, printer) for reaction in model.reactions],
        "Rate equations": list(_rate_equations(model, printer)),
        "Definitions": lets,
        "Events": list(_events(model, printer)),
    }
    lines = [r"\documentclass{article}", r"\usepackage{amsmath}", r"\allowdisplaybreaks"]
    lines += [r"\begin{document}", rf"\section*{{{_escaped(model.name)}}}"]
    for title, rows in sections.items():
        if rows:
            lines += [
                rf"\subsection*{{{title}}}",
                r"\begin{align*}",
                " \\\\\n".join(rows),
                r"\end{align*}",
            ]
    if printer.uses_hill:
        lines.append(r"Here $\operatorname{hill}(x, K, n) = x^n / (K^n + x^n)$.")
    return "\n".join([*lines, r"\end{document}", ""])


def _escaped(text: str) -> str:
    return "".join(filter(str.isprintable, text)).translate(_ESCAPES)


def _word(word: str) -> str:
    word = _LETTERS.get(word, word)
    if word in _GREEK:
        return f"\\{word}"
    return (
        word
        if len(word) == 1 and word.isascii() and word.isalnum()
        else rf"\text{{{_escaped(word)}}}"
    )


def _name(name: str) -> str:
    """`k_on` and `a[m1,m2]` have subscripts."""
    family, labels = split_name(name)
    stem, _, rest = family.partition("_")
    stem, below = (stem, (rest, *labels)) if stem and rest else (family, labels)
    return f"{_word(stem)}_{{{','.join(map(_word, below))}}}" if below else _word(stem)


class _Latex(Printer):
    brackets = r"\left({}\right)"

    def __init__(self, model: Model) -> None:
        super().__init__(model.lets, model.species_names)
        self.uses_hill = False
        self._names: dict[str, str] = {}

    def name(self, name: str) -> str:
        if name not in self._names:
            self._names[name] = _name(name)
        return self._names[name]

    def form(self, node: Expr) -> tuple[str, Binding]:
        if node.is_Symbol:
            return _name(node.name), Binding.ATOM
        if node.is_Integer or node.is_Float:
            digits, _, power = number_text(node).partition("e")
            text = rf"{digits} \times 10^{{{power}}}" if power else digits
            return text, Binding.PRODUCT if power or is_negative(node) else Binding.ATOM
        if node.is_Add:
            return _total((minus, self.term(x)) for minus, x in signed_terms(node)), Binding.SUM
        if is_fraction(node):
            negative, above, below = fraction_parts(node)
            top = self._product(above, alone=bool(below))
            text = rf"\frac{{{top}}}{{{self._product(below, alone=True)}}}" if below else top
            return "-" * negative + text, Binding.PRODUCT
        if node.is_Pow and node.exp is sympy.S.Half:
            return rf"\sqrt{{{self.text(node.base)}}}", Binding.POWER
        if node.is_Pow:
            return f"{self.text(node.base, Binding.ATOM)}^{{{self.text(node.exp)}}}", Binding.POWER
        return self._function(node), Binding.POWER

    def term(self, node: Expr) -> str:
        return self.text(node, Binding.PRODUCT)

    def condition(self, node: Expr) -> str:
        if isinstance(node, ex.And | ex.Or):
            return f" {_OPERATORS[type(node)]} ".join(f"({self.condition(a)})" for a in node.args)
        if isinstance(node, ex.Not):
            return rf"\lnot ({self.condition(node.args[0])})"
        if isinstance(node, ex.Test):
            return f" {_OPERATORS[type(node)]} ".join(map(self.text, node.args))
        return rf"{self.text(node)} \ne 0"

    def _product(self, factors: Sequence[Expr], alone: bool) -> str:
        least = Binding.OR if alone and len(factors) == 1 else Binding.PRODUCT
        return r" \, ".join(self.text(factor, least) for factor in self.ordered(factors))

    def _function(self, node: Expr) -> str:
        if isinstance(node, ex.Test):
            return rf"\mathbf{{1}}\left[{self.condition(node)}\right]"
        if isinstance(node, ex.If | ex.Steps):
            rest, rows = node.as_conditions() if isinstance(node, ex.Steps) else node, []
            while isinstance(rest, ex.If) and not is_held(rest):
                condition, value, rest = rest.args
                rows.append(f"{self.text(value)} & {self.condition(condition)}")
            cases = r" \\ ".join([*rows, rf"{self.text(rest)} & \text{{otherwise}}"])
            return rf"\begin{{cases}} {cases} \end{{cases}}"
        self.uses_hill |= isinstance(node, ex.Hill)
        opener, closer = _FENCES.get(type(node), ("(", ")"))
        name = "" if type(node) in _FENCES else rf"\operatorname{{{type(node).__name__.lower()}}}"
        return rf"{name}\left{opener} {', '.join(map(self.text, node.args))} \right{closer}"


def _total(terms: Iterable[tuple[bool, str]]) -> str:
    return " ".join(f"{'-' if minus else '+'} {text}" for minus, text in terms).removeprefix("+ ")


def _side(terms: Sequence[Term], printer: _Latex) -> str:
    written = (
        rf"{term.count} \, " * (term.count > 1) + printer.name(term.species) for term in terms
    )
    return " + ".join(written) or r"\emptyset"


def _reaction(reaction: Reaction, printer: _Latex) -> str:
    left, right = _side(reaction.reactants, printer), _side(reaction.products, printer)
    rate = printer.text(reaction.rate)
    if reaction.mass_action:
        return rf"{left} &\xrightarrow{{{rate}}} {right}"
    return rf"{left} &\Rightarrow {right} \quad \text{{at rate }} {rate}"


def _rate_equations(model: Model, printer: _Latex) -> Iterator[str]:
    terms: dict[str, list[tuple[bool, str]]] = {name: [] for name in model.species_names}
    for reaction in model.reactions:
        flux = reaction.flux
        text = printer.term(flux)
        for name, count in reaction.change.items():
            terms[name].append(
                (
                    count < 0,
                    text
                    if abs(count) == 1
                    else printer.term(product([sympy.Integer(abs(count)), flux])),
                )
            )
    for name, signed in terms.items():
        starts = range(0, len(signed), _TERMS_IN_A_LINE)
        first, *more = [_total(signed[i : i + _TERMS_IN_A_LINE]) for i in starts] or ["0"]
        yield rf"\frac{{d\,{_name(name)}}}{{dt}} &= {first}"
        yield from (rf"&\quad {'' if line[0] == '-' else '+ '}{line}" for line in more)


def _events(model: Model, printer: _Latex) -> Iterator[str]:
    for event in model.events:
        if isinstance(event, TimedEvent):
            trigger = rf"\text{{at }} t = {printer.text(event.time)}"
        else:
            trigger = rf"\text{{when }} {printer.condition(event.condition)}"
        changes = (rf"{_name(a.name)} \gets {printer.text(a.value)}" for a in event.assignments)
        yield rf"{trigger} &: \quad " + r", \; ".join(changes)
    if model.division:
        shares = (
            rf"{_name(s)} \gets \operatorname{{Binomial}}({_name(s)}, 1/2)"
            for s in model.division.species
        )
        yield rf"\text{{every }} {printer.text(model.division.period)} &: \quad " + r", \; ".join(
            [r"t \gets 0", *shares]
        )
