"""Each check asserts for itself; the counts show that it had enough to work on."""

import pytest

import crnlang
from crnlang.model.printing import to_text
from support.model_text import EXAMPLES, check_mutant, check_reprint, check_value


def test_expressions_have_the_values_that_plain_floats_give():
    assert sum(map(check_value, range(500))) > 200


def test_printing_and_parsing_gives_the_same_model():
    assert sum(map(check_reprint, range(250))) > 150


def test_mutated_text_gives_a_model_or_a_located_error():
    assert 25 < sum(map(check_mutant, range(500))) < 400


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_print_and_parse(path):
    model = crnlang.load(path)
    assert crnlang.parse(to_text(model)) == model
