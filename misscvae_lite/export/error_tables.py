"""The draws of a model's errors as small whole numbers, from which the calculator finds intervals.

Every draw is kept, since fewer draws or a lower rank would move some widths by far over a tenth.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

#: The step to which errors are rounded, over 1 / sqrt(people). Correlated coefficients' errors
#: cancel, and their rounding does not. So the step follows a patient's standard error, and not a
#: coefficient's.
STEP = 0.15
#: How many times finer the step is for cubes, which grow large and then cancel almost wholly.
FINER_FOR_CUBES = 30
SAME_DIRECTION = 0.9999  # the least cosine between two rows that share their draws


def error_tables(errors: NDArray, people: int, power: int) -> dict[str, pd.DataFrame]:
    """Write each row of `errors`, shape (coefficients, draws), as a scale times a row of draws.

    Rows that are multiples of each other, to within a step, share their draws. Those of the
    networks' effects are, since their only error is in the networks' share.
    """
    errors = errors.astype(float)
    step = STEP / np.sqrt(people) / (FINER_FOR_CUBES if power == 3 else 1)
    lengths = np.linalg.norm(errors, axis=1).clip(1e-30)
    directions = errors / lengths[:, None]
    places, scales = np.zeros(len(errors), dtype=int), np.zeros(len(errors))
    draws: list[NDArray[np.int64]] = []
    for row, direction in enumerate(directions):
        if places[row]:
            continue
        cosines = directions @ direction
        sharing = (np.abs(cosines) > SAME_DIRECTION) & (places == 0)
        left_over = errors[sharing] - np.outer(cosines[sharing] * lengths[sharing], direction)
        sharing[sharing.copy()] = np.abs(left_over).max(axis=1) < step
        sharing[row] = True  # even if it is all zeros
        total = lengths[sharing].sum()  # their rounding errors add up, so they share one step
        draws.append(np.rint(direction * total / step).astype(int))
        places[sharing] = len(draws)
        scales[sharing] = step * cosines[sharing] * lengths[sharing] / total
    table = pd.DataFrame(draws, columns=range(1, errors.shape[1] + 1))
    table.insert(0, "row", range(1, len(draws) + 1))
    return {"errors": pd.DataFrame({"draws": places, "scale": scales}), "draws": table}
