import os

import pytest

import crnlang


@pytest.fixture
def simulate():
    """`crnlang.simulate` on a model's text. CRNLANG_TEST_DEVICE=cuda moves these tests to a GPU."""

    def run(text, *, cells=20_000, **options):
        if options.get("engine") not in ("ode", "cme"):
            options.setdefault("device", os.environ.get("CRNLANG_TEST_DEVICE", "cpu"))
        options = {"seed": 1, "workers": 1} | options
        return crnlang.simulate(crnlang.parse(text.replace("; ", "\n")), cells=cells, **options)

    return run
