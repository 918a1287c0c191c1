import math

import pytest

from crnlang.backends.ode import program


@pytest.fixture(params=[math.inf, 0], ids=["rosenbrock", "bdf"])
def either_stiff_method(request, monkeypatch):
    """Whatever the model's size, so that small cases with known answers reach both."""
    monkeypatch.setattr(program, "MULTISTEP_SPECIES", request.param)
