"""Random model text, with the values that plain floats give its expressions; and a fuzzer.

`python -m support.model_text SECONDS [FIRST_SEED]`, from tests/, fuzzes for that much CPU time.
"""

import math
import operator
import random
import re
import signal
import sys
import time
from pathlib import Path

import pytest
import sympy

import crnlang
from crnlang.errors import ModelError, Span
from crnlang.model.evaluation import evaluate
from crnlang.model.printing import to_text

VALUES = {"A": 2.7183, "B": 0.6181, "k": 1.3247, "q": -1.7321, "dose": 3.3599, "t": 1.9021}
HEADER = "species A, B\nparam k = 1, q = 2\ninput dose = 0\n"
NUMBERS = ["0", "1", "2", "3", "7", "10", "20", "0.5", "0.25", "1.5", "0.1", "1e-3", "2.5e4"]
EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.crn"))
SCRAPS = [
    *'()[]{},:=~@+-*/^<>"#.\\\n\t\r\x00λ²−é0',
    *("->", "<->", "=>", "..", "==", "1e999", "1e-999", "9" * 400, "^1000", "/0", '"a b"', "[i]"),
    *("t", "for", "in", "if", "not", "and", "let", "param", "species", "index", "at", "observe"),
    *("sum(", "piecewise(", "final(", "sqrt(-", "log(0)", "1..9", "i", "low=", "\ud800"),
]


class UndecidedError(ArithmeticError):
    """Rounding could tip this value, so it is no reference."""


def _apart(a, b):
    if abs(a - b) < 1e-7 * (1 + abs(a)):
        raise UndecidedError
    return a - b


def _stepped(function):
    return lambda x: _apart(x, round(x)) * 0 + function(x)


def _truth(x):
    return x != 0 and _apart(x, 0) != 0


def _total(a, b):
    return a + b if a == 0 or b == 0 else _apart(a, -b)


def _wave(function):
    return lambda x: function(x) if abs(x) < 100 else _apart(0, 0)


FORMS = [
    *[("({} + {})", _total), ("({} * {})", operator.mul), ("({} / {})", operator.truediv)] * 4,
    *[("({} - {})", lambda a, b: _total(a, -b)), ("({}^{})", math.pow)] * 3,
    ("(-{})", operator.neg),
    ("(-{}^{})", lambda a, b: -math.pow(a, b)),
    ("({} / {} * {})", lambda a, b, c: a / b * c),
    ("({} * -{} - {})", lambda a, b, c: _total(a * -b, -c)),
    ("({} < {})", lambda a, b: _apart(a, b) < 0),
    ("({} >= {})", lambda a, b: _apart(a, b) > 0),
    ("({} != {})", lambda a, b: _apart(a, b) != 0),
    ("({} or {} and {})", lambda a, b, c: _truth(a) or (_truth(b) and _truth(c))),
    ("(not {})", lambda a: not _truth(a)),
    ("if({}, {}, {})", lambda c, a, b: a if _truth(c) else b),
    ("exp({})", math.exp),
    ("log({})", math.log),
    ("sqrt({})", math.sqrt),
    ("abs({})", abs),
    ("floor({})", _stepped(math.floor)),
    ("ceil({})", _stepped(math.ceil)),
    ("sin({})", _wave(math.sin)),
    ("cos({})", _wave(math.cos)),
    ("min({}, {}, {})", min),
    ("max({}, {})", max),
    ("hill({}, {}, {})", lambda x, h, n: 1 / (1 + math.pow(h / x, n)) if x > 0 else 0),
    ("piecewise({}, 1: {}, 2.5: {})", lambda a, b, c: b),
]


def random_expression(rng, names, depth=4):
    """Its text, and its value at VALUES; NaN where that is undefined or delicate."""
    if depth == 0 or rng.random() < 0.2:
        atom = rng.choice(names if rng.random() < 0.6 else NUMBERS)
        return atom, VALUES[atom] if atom in VALUES else float(atom)
    form, function = rng.choice(FORMS if "t" in names else FORMS[:-1])
    parts = [random_expression(rng, names, depth - 1) for _ in range(form.count("{}"))]
    texts, values = zip(*parts, strict=True)
    try:
        value = math.nan if any(map(math.isnan, values)) else float(function(*values))
    except (ArithmeticError, ValueError):
        value = math.nan
    ordinary = 1e-12 < abs(value) < 1e12 or (value == 0 and function not in (math.pow, math.exp))
    return form.format(*texts), value if ordinary else math.nan


def random_model(rng):
    def state():
        return random_expression(rng, list(VALUES), rng.randint(0, 3))[0]

    def constant():
        return random_expression(rng, ["k", "q"], 2)[0]

    optional = [
        f"let x = {state()}\n2 A + B -> 3B @ x * {constant()}",
        f"A => 0 @ {state()}",
        f"0 => A + B @ {state()}",
        f"A <-> B @ {constant()}, {constant()}",
        f"species λ = {constant()}",
        f"param p = {rng.random()} ~ normal({rng.gauss(0, 1e9)}, sd = {rng.random()})",
        "param r ~ sparse(-5, 5, smallest = 0.5)",
        f"at t = abs({constant()}): A = {state()}, B = {state()}",
        f"when {state()} > A: B = {state()}",
        f"observe A ~ normal({state()}, k)\nobserve total = {state()}",
        f"report ratio = {constant()}",
        f"distance peak({state()}) - {constant()}\ngoal final(A) > 1",
        rng.choice(["start steady", "dynamics ode", "divide every k: A", "input s ~ gamma(k, 2)"]),
        'index g = a, 7, "x,y]", "t", "<\\"é\\\\>"\nfor i in g { species M[i] = 1 }\n'
        "for i in g, j in g if i < j {\n M[i] -> M[j] @ w[i, j]\n param w[i, j] = 2\n}",
    ]
    return HEADER + "\n".join(rng.sample(optional, rng.randint(1, 6)))


def mutated(rng, text):
    words = re.findall(r"\w+|\s+|.", re.sub("#.*", "", text))
    for _ in range(rng.choice([1, 1, 1, 2, 4])):
        place = rng.randrange(len(words))
        scrap = rng.choice(SCRAPS if rng.random() < 0.5 else words)
        words[place] = rng.choice(["", scrap, scrap, f"{words[place]} {scrap}", words[place] * 2])
    return "".join(words)


def model_or_none(text):
    """The only other outcome that is allowed is an error that says where it is."""
    try:
        return crnlang.parse(text)
    except ModelError as error:
        failure = error
    assert isinstance(failure.where, Span), failure
    assert failure.where.excerpt() in str(failure) or not failure.where.text
    assert not re.search(r"\b(_NEWLINE|LPAR|RPAR|COMMA|LSQB|__ANON|Token|Tree)", failure.message)
    return None


def check_value(seed):
    """Whether the seed gave a value to compare."""
    text, expected = random_expression(random.Random(seed), list(VALUES))
    model = model_or_none(f"{HEADER}observe y = {text}")
    if math.isnan(expected):
        return False
    if model is None:  # A constant part may be infinite or undefined where no float is.
        with pytest.raises(ModelError, match=r"infinite|no real value|exponent"):
            crnlang.parse(f"{HEADER}observe y = {text}")
        return False
    for node in model.observables[0].value.atoms(
        sympy.Add, sympy.Mul, sympy.Pow, sympy.exp, sympy.log
    ):
        assert node.func(*node.args) == node, text  # As SymPy rebuilds it, in another process.
    value = float(evaluate(model.observables[0].value, VALUES))
    assert value == pytest.approx(expected, rel=1e-5, abs=1e-7), text
    return True


def check_reprint(seed):
    text = random_model(random.Random(seed))
    if model := model_or_none(text):
        assert crnlang.parse(to_text(model)) == model, text
    return model is not None


def check_mutant(seed):
    rng = random.Random(seed)
    original = random_model(rng) if seed % 2 else rng.choice(EXAMPLES).read_text(encoding="utf-8")
    text = mutated(rng, original)
    if model := model_or_none(text):
        assert crnlang.parse(to_text(model)) == model, text
    return model is not None


def _hang(*_):
    raise TimeoutError


def fuzz(seconds, first_seed):
    signal.signal(signal.SIGVTALRM, _hang)
    seed, faults = first_seed, 0
    while time.process_time() < seconds:
        for check in (check_value, check_reprint, check_mutant):
            signal.setitimer(signal.ITIMER_VIRTUAL, 10)
            try:
                check(seed)
            except (Exception, pytest.fail.Exception) as error:
                faults += 1
                print(f"{check.__name__}({seed}): {error!r:.600}", flush=True)
        seed += 1
    print(f"{3 * (seed - first_seed):,} texts, {faults} faults")


if __name__ == "__main__":
    fuzz(float(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)
