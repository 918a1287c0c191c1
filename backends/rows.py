"""Number the distinct rows of a table, with no sort where its values are small counts."""

from collections.abc import Iterable

import numpy as np

from crnlang.arrays import Floats, Ints


def label_rows(columns: Iterable[Floats | Ints]) -> tuple[Ints, Ints]:
    """Number the distinct rows of these columns in order; and give one row with each number."""
    labels = np.zeros(1, dtype=np.int64)
    for column in map(_whole_numbers, columns):
        labels = labels * (column.max() + 1) + column
        if labels.max() < 1 << 22:
            labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
        else:
            labels = np.unique(labels, return_inverse=True)[1]
    examples = np.empty(labels.max() + 1, dtype=np.int64)
    examples[labels] = np.arange(len(labels))
    return labels, examples


def _whole_numbers(column: Floats | Ints) -> Ints:
    """Non-negative labels in the order of the values. Counts label themselves, with no sort."""
    with np.errstate(invalid="ignore"):
        whole = column.astype(np.int64, copy=False)
    if (whole == column).all() and whole.min() >= 0 and whole.max() < 1 << 20:
        return whole
    return np.unique(column, return_inverse=True)[1]
