"""Random streams, keyed by what they are for and never by which worker draws them."""

import hashlib
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, slots=True)
class Stream:
    """A seed and a path below it, such as (gene, generation, batch)."""

    seed: int
    path: tuple[int | str, ...] = ()

    def child(self, *steps: int | str) -> "Stream":
        plain = (step if isinstance(step, str) else int(step) for step in steps)
        return Stream(self.seed, (*self.path, *plain))

    @property
    def key(self) -> int:
        """64 bits that identify this stream, for the counter-based generators in kernels."""
        name = "/".join(f"{len(str(step))}:{step}" for step in (self.seed, *self.path))
        return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest())

    def generator(self) -> np.random.Generator:
        return np.random.default_rng(self.key)
