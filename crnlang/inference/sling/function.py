"""A user's Python function, as a function of a batch of particles."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from crnlang.arrays import Floats
from crnlang.backends.threads import map_threads, slices
from crnlang.errors import OptionError


class Parameters(np.ndarray[Any, np.dtype[np.float64]]):
    """An array in the order of the priors, which also answers to their names as a dict does."""

    columns: dict[str, int]

    def __array_finalize__(self, source: object) -> None:
        self.columns = getattr(source, "columns", {})

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else np.asarray(array)

    def __getitem__(self, key: Any) -> Any:
        plain = np.asarray(self)
        return plain.T[self.columns[key]] if isinstance(key, str) else plain[key]

    def keys(self) -> Iterable[str]:
        return self.columns.keys()

    def values(self) -> Iterable[Any]:
        return list(np.asarray(self).T)

    def items(self) -> Iterable[tuple[str, Any]]:
        return list(zip(self.keys(), self.values(), strict=True))


class BatchFunction:
    """Gives a distance for each particle, or a row of errors, whichever `function` returns."""

    def __init__(
        self, function: Callable[..., Any], names: Sequence[str], vectorized: bool, workers: int
    ) -> None:
        self._function, self._vectorized, self._workers = function, vectorized, workers
        self._columns = {name: column for column, name in enumerate(names)}
        self._by_keyword = _takes_keywords(function, names)
        self._shape: tuple[int, ...] | None = None

    def __call__(self, particles: Floats) -> Floats:
        particles = particles.copy()  # The function may write to what it is given.
        if self._vectorized:
            results = self._call(particles)
        else:
            parts = slices(len(particles), -(-len(particles) // self._workers))
            lists = map_threads(lambda p: list(map(self._call, particles[p])), parts, self._workers)
            results = [result for part in lists for result in part]
        return self._checked(results, len(particles))

    def _call(self, values: Floats) -> Any:
        parameters = values.view(Parameters)
        parameters.columns = self._columns
        result = self._function(**parameters) if self._by_keyword else self._function(parameters)
        if result is None:
            raise OptionError("the distance function returned None", help="is `return` missing?")
        return result

    def _checked(self, results: Any, count: int) -> Floats:
        try:
            table = np.asarray(results, dtype=np.float64)
        except (TypeError, ValueError):
            table = np.empty(0)
        if (
            table.shape[:1] != (count,)
            or not table.size
            or self._shape not in (None, table.shape[1:])
        ):
            raise OptionError(
                "the distance function must return a number, or errors in an array of one shape"
                + (", for each row" if self._vectorized else ""),
                help="where the model fails, return inf, or an array of that shape filled with NaN",
            )
        self._shape = table.shape[1:]
        if table.size > count:
            return table.reshape(count, -1)
        if (table < 0).any():
            raise OptionError(
                f"the distance function returned {table[table < 0][0]:g}, which is below zero",
                help="return a distance, where 0 is perfect, or an array of signed errors",
            )
        return table.reshape(count)


def _takes_keywords(function: Callable[..., Any], names: Sequence[str]) -> bool:
    """Whether the function is written `f(a, b)` or `f(**values)`, with the priors' names."""
    try:
        signature = inspect.signature(function)
        signature.bind(**dict.fromkeys(names))
    except (TypeError, ValueError):
        return False
    return True
