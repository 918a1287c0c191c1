"""From particles, which hold the fitted parameters, to the full rows that backends take."""

from collections.abc import Mapping

import numpy as np

from crnlang.arrays import Floats
from crnlang.model.network import Model


def constants_for(model: Model, particles: Floats) -> Floats:
    """A row of `model.constant_names` for each particle; NaN for an input with no value."""
    values = [*(p.value for p in model.parameters), *(i.value for i in model.inputs)]
    constants = np.tile(np.array(values, dtype=np.float64), (len(particles), 1))
    constants[:, [i for i, p in enumerate(model.parameters) if p.prior]] = particles
    return constants


def with_inputs(model: Model, constants: Floats, inputs: Mapping[str, float]) -> Floats:
    """A copy of `constants` with the named inputs set."""
    constants = constants.copy()
    for name, value in inputs.items():
        constants[:, model.constant_names.index(name)] = value
    return constants


def by_name(model: Model, constants: Floats) -> dict[str, Floats]:
    """The columns of `constants`, as `evaluate` takes them."""
    return {name: constants[..., i] for i, name in enumerate(model.constant_names)}
