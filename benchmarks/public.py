"""How the public time-resolved data sets are set up, for the timings and the papers alike."""

import pandas as pd
from harness import EXAMPLES, PUBLIC_DATA

LABELLED = {name: PUBLIC_DATA / "nascseq2" / f"{name}.csv" for name in ("new", "old")}
LABELLING_HOURS = 2

CYCLE_MODELS = [EXAMPLES / f"cycle_{n}.crn" for n in ("constant", "frequency", "size", "decay")]
CYCLE_GENES = ("KPNA2", "SPC25", "CENPF")
CYCLE_COUNTS, CYCLE_CELLS = (PUBLIC_DATA / "fucci" / name for name in ("counts.csv", "cells.csv"))
CYCLE_AGE = "2+4*floor(theta_shifted/1.2567)"  # The FUCCI angle, in five bins of a 20-hour cycle.


def labelled_counts() -> tuple[pd.DataFrame, pd.DataFrame]:
    """New and old counts of the genes that have both, those with the fewest states first."""
    new, old = (pd.read_csv(path, index_col=0) for path in LABELLED.values())
    states = (new.max() * old.max())[(new.mean() > 0.5) & (old.mean() > 0.5)]
    genes = states.sort_values(kind="stable").index
    return new[genes], old[genes]
