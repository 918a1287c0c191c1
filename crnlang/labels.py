"""Tell repeated names apart, in the same way for data and for results."""

from collections import Counter
from collections.abc import Sequence


def unique_names(names: Sequence[str]) -> list[str]:
    """Every occurrence of a repeated name is numbered, so that none passes for the only one."""
    counts = Counter(names)
    if len(counts) == len(names):
        return list(names)
    taken, last = set(names), Counter[str]()

    def numbered(name: str) -> str:
        while (unique := f"{name}-{last[name] + 1}") in taken:
            last[name] += 1
        taken.add(unique)
        return unique

    return [name if counts[name] == 1 else numbered(name) for name in names]
