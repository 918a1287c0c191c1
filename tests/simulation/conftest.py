import pytest

import crnlang


@pytest.fixture
def simulate():
    """`crnlang.simulate` on a model's text."""

    def run(text, *, cells=20_000, **options):
        options = {"seed": 1, "workers": 1} | options
        return crnlang.simulate(crnlang.parse(text.replace("; ", "\n")), cells=cells, **options)

    return run
