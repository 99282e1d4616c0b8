"""Minimise a convex loss by Newton's method, given only a guess at its second derivatives."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
NOTHING_TO_GAIN = 1e-6  # in log-likelihood: each estimate is then within 0.002 standard errors
MAX_STEPS, MAX_HALVINGS, N_REMEMBERED = 2000, 30, 10


def minimise(
    loss: Callable[[Array], tuple[float, Array]], start: Array, solve: Callable[[Array], Array]
) -> Array:
    """This is L-BFGS. Unlike SciPy's it can start from a good guess, and then needs few steps.

    Args:
        loss: Gives the value and the gradient.
        solve: Multiplies a vector by the inverse of the guessed second derivatives.
    """
    point, (value, gradient) = start, loss(start)
    history: deque[tuple[Array, Array]] = deque(maxlen=N_REMEMBERED)
    for _ in range(MAX_STEPS):
        step = -_corrected(solve, history, gradient)
        if -gradient @ step / 2 < NOTHING_TO_GAIN:
            return point + step
        for _ in range(MAX_HALVINGS):  # of a step that overshoots
            new_value, new_gradient = loss(point + step)
            if new_value < value or new_gradient @ step < 0:
                break
            step = step / 2
        else:
            break
        if (new_gradient - gradient) @ step > 0:
            history.append((step, new_gradient - gradient))
        point, value, gradient = point + step, new_value, new_gradient
    return point


def _corrected(
    solve: Callable[[Array], Array], history: deque[tuple[Array, Array]], vector: Array
) -> Array:
    """`solve`, corrected by how the gradient changed over each step: the two-loop recursion."""
    shares = []
    for step, change in reversed(history):
        shares.append(step @ vector / (step @ change))
        vector = vector - shares[-1] * change
    vector = solve(vector)
    if history:
        step, change = history[-1]
        vector = vector * (step @ change) / (change @ solve(change))
    for (step, change), share in zip(history, reversed(shares), strict=True):
        vector = vector + (share - change @ vector / (step @ change)) * step
    return vector
