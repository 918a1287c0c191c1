"""ABC-SMC for the telegraph model by pyABC, on five moments, with a compiled scalar simulator.

It runs on one core with pyABC's default kernel, which needs fewer simulations than the paper's.
"""

import logging
import tempfile
from collections.abc import Mapping, Sequence

import numba
import numpy as np
import pandas as pd
import pyabc


@numba.njit(error_model="numpy", cache=True)
def gillespie(
    on: float, off: float, made: float, cells: int, rng: np.random.Generator
) -> np.ndarray:
    counts = np.empty(cells)
    for cell in range(cells):
        now, active, count = 0.0, False, 0
        while True:
            switch, birth = (off, made) if active else (on, 0.0)
            total = switch + birth + count
            now += rng.standard_exponential() / total
            if now > 20:
                break
            pick = rng.random() * total
            if pick < switch:
                active = not active
            else:
                count += 1 if pick < switch + birth else -1
        counts[cell] = count
    return counts


def sample(
    counts: np.ndarray, priors: Mapping[str, tuple], tolerances: Sequence[float], draws: int
) -> tuple[pd.DataFrame, np.ndarray]:
    """Draws and their weights. A prior is the name of a SciPy law, then its arguments."""
    logging.getLogger("ABC").setLevel(logging.ERROR)
    powers, rng = np.arange(1, 6)[:, None], np.random.default_rng(1)
    observed = counts.astype(float) ** powers
    errors = observed.std(axis=1) / np.sqrt(len(counts))

    def moments(rates: dict[str, float]) -> dict[str, np.ndarray]:
        cells = gillespie(rates["k_on"], rates["k_off"], rates["k_syn"], len(counts), rng)
        return {"moments": (cells**powers).mean(axis=1)}

    sampler = pyabc.ABCSMC(
        moments,
        pyabc.Distribution(**{name: pyabc.RV(*prior) for name, prior in priors.items()}),
        lambda x, y: float(np.abs((x["moments"] - y["moments"]) / errors).max()),
        population_size=draws,
        eps=pyabc.ListEpsilon(list(tolerances)),
        sampler=pyabc.SingleCoreSampler(),
    )
    with tempfile.TemporaryDirectory() as folder:
        sampler.new(f"sqlite:///{folder}/abc.db", {"moments": observed.mean(axis=1)})
        return sampler.run(max_nr_populations=len(tolerances)).get_distribution()
