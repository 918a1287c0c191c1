"""The data of one fit, matched to a model: what readers produce and methods consume."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from crnlang.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)  # Compared by identity, so that it can key a cache.
class Observations:
    """Independent cells or replicates, a row each. Every row has at least one value."""

    names: tuple[str, ...]  # Of `Model.measured`, in its order.
    values: Floats  # (row, name); NaN is missing.
    times: Floats | None = None  # (row,); None only where the model is stationary.
    inputs: Mapping[str, Floats] = field(default_factory=dict)  # Each (row,), never missing.
    source: str = "data"  # The file, for messages.
    row_numbers: Ints | None = None  # Where each row stands in that file, for messages.

    def __len__(self) -> int:
        return len(self.values)

    def place(self, row: int) -> str:
        """Where a row came from, as an error's `where`."""
        number = row + 1 if self.row_numbers is None else self.row_numbers[row]
        return f"{self.source}, row {number}"

    def take(self, rows: Ints) -> "Observations":
        return Observations(
            self.names,
            self.values[rows],
            None if self.times is None else self.times[rows],
            {name: column[rows] for name, column in self.inputs.items()},
            self.source,
            rows + 1 if self.row_numbers is None else self.row_numbers[rows],
        )
