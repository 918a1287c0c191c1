"""errors.txt holds wrong models, each with its whole message. `=== ` starts a case."""

from pathlib import Path

import pytest

import crnlang

HEADER = "species A, B\nparam k = 1, k_on = 0.5\n"
CASES = [
    case.split("\n---\n")
    for case in Path(__file__).with_name("errors.txt").read_text(encoding="utf-8").split("=== ")[1:]
]


@pytest.mark.parametrize(("text", "message"), CASES, ids=[text for text, _ in CASES])
def test_the_message_says_where_what_and_how(text, message):
    with pytest.raises(crnlang.ModelError) as caught:
        crnlang.parse(HEADER + text, file="m.crn")
    assert str(caught.value) == message.rstrip()


def doubling(count):
    return "".join(f"let x{i + 1} = sin(x{i}) + cos(x{i})\n" for i in range(count)) + "let x0 = A"


PAST_A_LIMIT = {
    "size": lambda: "#" * 5_000_001,
    "word": lambda: "let x = " + "9" * 100_000,
    "brackets": lambda: "let x = " + "(" * 10_000 + "1" + ")" * 10_000,
    "signs": lambda: "let x = " + "-" * 10_000 + "1",
    "tower": lambda: "let x = " + "^".join("k" * 10_000),
    "loops": lambda: "".join(f"for i{n} in 1..1 {{" for n in range(500)) + "}" * 500,
    "deep lets": lambda: "let x[0] = A\nfor i in 1..500 { let x[i] = sin(x[i - 1]) }",
    "doubling lets": lambda: doubling(45),
    "repeated large let": lambda: doubling(14) + "\nfor i in 1..999 { 0 -> B @ x14 }",
    "range": lambda: "index g = 1..999999999999",
    "combinations": lambda: "index g = 1..999\nfor i in g, j in g, m in g { species X[i, j, m] }",
    "nested loops": lambda: (
        "index g = 1..999\nfor i in g { for j in g { for m in g { start steady } } }"
    ),
    "nested sums": lambda: "index g = 1..2000\nlet x = sum(sum(A for i in g) for j in g)",
    "words": lambda: "index g = 1..999\nfor i in g, j in g { X[i] -> X[j] @ k }",
    "exponent": lambda: "let x = (2 * A)^1000000000",
    "exponent by steps": lambda: "let x = (A^100)^100",
    "coefficient": lambda: "0 -> 99999999999999999999 A @ k",
    "order": lambda: "1000 A -> 0 @ k",
}


@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused(case):
    with pytest.raises(crnlang.ModelError, match="limit"):
        crnlang.parse(HEADER + PAST_A_LIMIT[case]())


@pytest.mark.parametrize("number", ["9^9^9^9", "1e999", "exp(exp(100))", "A * 1e300 * 1e300"])
def test_a_huge_number_is_refused_and_not_computed(number):
    with pytest.raises(crnlang.ModelError, match="too large"):
        crnlang.parse(f"{HEADER}0 => A @ {number}")


def test_long_but_flat_input_is_within_the_limits():
    terms = " + ".join(f"X[{i}]" for i in range(3000))
    listed = terms.replace(" +", ",")
    text = f"for i in 0..2999 {{ species X[i] }}\nobserve a = {terms}, b = max({listed})"
    assert [len(o.value.free_symbols) for o in crnlang.parse(text).observables] == [3000, 3000]


def test_an_excerpt_holds_no_control_characters():
    with pytest.raises(crnlang.ModelError, match="U\\+001B") as caught:
        crnlang.parse("species \x1b[2J")
    assert "\x1b" not in str(caught.value)
