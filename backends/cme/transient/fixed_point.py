"""The law that a cell cycle leaves unchanged, by Anderson's acceleration of repeated cycles."""

from collections.abc import Callable

import numpy as np

from crnlang.arrays import Floats, Ints

MAX_CYCLES = 200
_MEMORY = 8
_NOISE = 1e-9  # Residuals that differ by less show no direction.
_FLOOR = 1e-12  # Rarer states need not settle: a cycle fills them mostly from likelier ones.


def fixed_point(cycle: Callable[[Ints, Floats], Floats], guesses: Floats, error: float) -> Floats:
    """`cycle` maps the laws of some rows to their daughters'. NaN where they do not settle.

    A slow promoter relaxes over hundreds of cycles, but in few directions, which the last
    residuals span.
    """
    result = np.full_like(guesses, np.nan)
    rows, laws = np.arange(len(guesses)), guesses
    images, residuals = np.empty((2, len(guesses), 0, guesses.shape[1]))
    for _ in range(MAX_CYCLES):
        image = cycle(rows, laws)
        # A cycle loses mass only by rounding, but extrapolation would follow that drift to zero.
        image = image / image.sum(axis=1, keepdims=True)
        valid = np.isfinite(image.sum(axis=1))
        image[~valid], laws = 0, np.where(valid[:, None], laws, 0)
        images = np.concatenate([images[:, -_MEMORY:], image[:, None]], axis=1)
        residuals = np.concatenate([residuals[:, -_MEMORY:], (image - laws)[:, None]], axis=1)
        better = _extrapolate(images, residuals)
        moved = np.maximum(np.abs(better - laws), np.abs(image - laws)) / (np.abs(image) + _FLOOR)
        done = (moved.max(axis=1) <= max(error / 10, 1e-8)) & (images.shape[1] > 2)
        result[rows[done & valid]] = np.abs(better[done & valid])
        going = valid & ~done
        if not going.any():
            break
        rows, laws, images, residuals = rows[going], better[going], images[going], residuals[going]
    return result


def _extrapolate(images: Floats, residuals: Floats) -> Floats:
    """The combination of `images`, with weights that sum to 1, that has the least residual."""
    if images.shape[1] == 1:
        return images[:, 0]
    scaled = residuals / np.sqrt(np.abs(images[:, -1:]) + 1e-6)
    differences = np.diff(scaled, axis=1)
    gram = differences @ differences.transpose(0, 2, 1)
    sizes = np.sqrt(np.diagonal(gram, axis1=1, axis2=2))[..., None] + _NOISE
    gram = gram / (sizes * sizes.transpose(0, 2, 1)) + 1e-12 * np.eye(gram.shape[1])
    shares = np.linalg.solve(gram, differences @ scaled[:, -1, :, None] / sizes) / sizes
    result: Floats = images[:, -1] - (shares * np.diff(images, axis=1)).sum(axis=1)
    return result
