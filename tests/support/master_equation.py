"""A plain master equation in SciPy, which shares nothing with crnlang's."""

import itertools

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from support.simulated import generator


def stationary_law(shape, jumps):
    """The law on a grid of this shape. A jump is (change, rate as a function of the amounts)."""
    balance = generator(shape, jumps).tocsr()
    size = balance.shape[0]
    system = sparse.vstack([balance[:-1], np.ones((1, size))]).tocsc()
    return spsolve(system, np.eye(1, size, size - 1)[0]).clip(min=0).reshape(shape)


def random_network(rng):
    """The text of an open network of one or two species behind a promoter, and its jumps.

    The jumps act on (On, X, Y). Both species decay, so a stationary law exists.
    """
    choices = [
        ("On -> On + 2 X @ {}", (0, 2, 0), lambda on, x, y: on),
        ("0 -> X @ {}", (0, 1, 0), lambda on, x, y: 1),
        ("2 X -> X @ {}", (0, -1, 0), lambda on, x, y: x * (x - 1) / 2),
        ("0 => X @ {} / (1 + X)", (0, 1, 0), lambda on, x, y: 1 / (1 + x)),
        ("On + X -> Off + X @ {}", (-1, 0, 0), lambda on, x, y: on * x),
        ("X -> Y @ {}", (0, -1, 1), lambda on, x, y: x),
        ("X + Y -> 0 @ {}", (0, -1, -1), lambda on, x, y: x * y),
        ("Off + Y -> On + Y @ {}", (1, 0, 0), lambda on, x, y: (1 - on) * y),
    ]
    always = [
        ("Off -> On @ {}", (1, 0, 0), lambda on, x, y: 1 - on),
        ("On -> Off @ {}", (-1, 0, 0), lambda on, x, y: on),
        ("On -> On + X @ {} * 3", (0, 1, 0), lambda on, x, y: 3 * on),
        ("X -> 0 @ {}", (0, -1, 0), lambda on, x, y: x),
        ("Y -> 0 @ {}", (0, 0, -1), lambda on, x, y: y),
    ]
    chosen = always + list(itertools.compress(choices, rng.random(len(choices)) < 0.4))
    rates = rng.uniform(0.6, 2.0, len(chosen)).round(3)
    lines = ["species Off = 1, On, X, Y", "start steady", "observe x = X"]
    for n, ((text, _, _), k) in enumerate(zip(chosen, rates, strict=True)):
        lines += [f"param k{n} = {k} ~ loguniform({k / 3}, {k * 3})", text.format(f"k{n}")]
    jumps = [
        (change, lambda *state, k=k, rate=rate: k * rate(*state))
        for (_, change, rate), k in zip(chosen, rates, strict=True)
    ]
    return "\n".join(lines), jumps
