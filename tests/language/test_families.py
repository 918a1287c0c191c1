import pytest

import crnlang
from crnlang.model.expressions import symbol
from crnlang.model.names import canonical, member_name, split_name
from crnlang.model.printing import to_text

NETWORK = """
index gene = m2, m1, m3
for i in gene {
    species M[i]
    0 => M[i] @ 1 + sum(a[j, i] * M[j] for j in gene if j != i)
    observe level[i] = M[i]
}
for i in gene, j in gene if i != j { param a[i, j] ~ sparse(-5, 5) }
"""


def test_a_family_is_the_same_as_writing_it_out():
    written = """
    species M[a], M["b"]
    param w[a, b] ~ sparse(-5, 5), w[b, a] ~ sparse(-5, 5)
    0 => M[a] @ 1 + w[b, a] * M[b]
    0 => M[b] @ 1 + w[a, b] * M[a]
    observe level[a] = M[a], level[b] = M[b]
    """
    model = crnlang.parse(NETWORK.replace("a[", "w["), index={"gene": ["a", "b"]})
    assert model == crnlang.parse(written)
    assert [(p.name, p.indices) for p in model.parameters] == [
        ("w[a,b]", ("a", "b")),
        ("w[b,a]", ("b", "a")),
    ]
    assert model.observables[1].indices == ("b",)


@pytest.mark.parametrize(
    ("labels", "condition", "pairs"),
    [
        ("z, y, x", "i < j", ["z,y", "z,x", "y,x"]),
        ("10, 9", "i < j", ["9,10"]),
        ("1..3", "j == i + 1", ["1,2", "2,3"]),
        ("-1..0", "i * 2 < j", ["-1,-1", "-1,0"]),
        ('a, "b c"', 'i == a and j == "b c"', ["a,b c"]),
        ("a, 7", "i == 7 and j >= a", ["7,a", "7,7"]),
    ],
)
def test_labels_compare_in_declared_order_or_as_numbers(labels, condition, pairs):
    text = f"index g = {labels}\nfor i in g, j in g if {condition} {{ species X[i, j] }}"
    assert crnlang.parse(text).species_names == tuple(f"X[{pair}]" for pair in pairs)


def test_integer_labels_are_numbers():
    model = crnlang.parse(
        """
        for i in 1..3 {
            species X[i] = 10 * i
            0 => X[i] @ if(i > 1, X[i - 1], 1) * (i == 1 or X[i - 1] > 0)^0
            divide every 20: X[i]
        }
        """
    )
    assert [species.initial for species in model.species] == [10, 20, 30]
    assert [reaction.rate for reaction in model.reactions] == [1, symbol("X[1]"), symbol("X[2]")]
    assert model.division.species == model.species_names


def test_a_long_chain_of_lets_needs_no_recursion():
    text = "param k = 1\nlet c[1500] = k\nfor i in 1..1499 { let c[i] = c[i + 1] + k }"
    assert crnlang.parse(f"{text}\nreport r = c[1]").reports[0].value == 1500 * symbol("k")


def test_an_index_takes_any_text():
    labels = [
        "0610007P14Rik",
        "Nkx2-5",
        "t",
        "007",
        "7",
        'say "hi"',
        "a,b",
        "c]",
        " d",
        "e\\",
        "f\ng",
        "<script>",
    ]
    model = crnlang.parse(NETWORK, index={"gene": labels})
    assert [observable.indices for observable in model.observables] == [(text,) for text in labels]
    assert model.observables[0].name == "level[0610007P14Rik]"
    assert len(model.parameters) == len(labels) * (len(labels) - 1)
    assert crnlang.parse(to_text(model)) == model


@pytest.mark.parametrize("given", ["1..3", ["1..3"], "1, 2,3", range(1, 4)])
def test_ways_to_give_an_index(given):
    assert crnlang.parse(NETWORK, index={"gene": given}).species_names == ("M[1]", "M[2]", "M[3]")


@pytest.mark.parametrize("given", [["x"], [1]])
def test_a_condition_may_name_a_label_that_was_replaced(given):
    text = "index g = a, b\nfor i in g if i != a { species X[i] }"
    assert crnlang.parse(text, index={"g": given}).species_names == (f"X[{given[0]}]",)


@pytest.mark.parametrize(
    ("index", "message"),
    [
        ({"genes": ["a"]}, "did you mean `gene`"),
        ({"gene": ["a", "a"]}, "`a` twice"),
        ({"gene": []}, "empty label"),
        ({"gene": "1..999999999"}, "limit"),
    ],
)
def test_a_wrong_index_option(index, message):
    with pytest.raises(crnlang.OptionError, match=message):
        crnlang.parse(NETWORK, index=index)


def test_member_names_are_unambiguous():
    assert member_name("a", ["x,y", "z"]) != member_name("a", ["x", "y,z"])
    assert split_name(member_name("a", ["x,y", 'z"'])) == ("a", ("x,y", 'z"'))
    assert canonical('a[ m1, "m2" ]') == "a[m1,m2]"
