"""Which labels may leave, and what a reader calls a predictor."""

import re
from typing import Any

import numpy as np
import pandas as pd

from misscvae_lite.data.labels import spelled
from misscvae_lite.study.proposals import may_name_someone

_ANSWERS = "0 1 yes no y n true false positive negative unknown male female m f".split()


def is_a_code(values: pd.Series) -> bool:
    """Whole numbers named for a place are withheld. The report says so, and how to show them."""
    return may_name_someone(values.name) and bool((values.dropna() % 1 == 0).all())


def in_order(values: pd.Series) -> tuple[list[Any], bool]:
    """Return a column's levels, and whether their order means something, as in 1, 2 and 3+."""
    levels = list(values.dropna().unique())
    if isinstance(values.dtype, pd.CategoricalDtype) and values.cat.ordered:
        return [level for level in values.cat.categories if level in levels], True
    numbers = {level: re.search(r"-?\d+\.?\d*", spelled(level)) for level in levels}
    starts = {level: float(found[0]) for level, found in numbers.items() if found}
    if len(starts) < max(2, len(levels) - 1):  # a scale may have one level such as Unknown
        return sorted(levels, key=str), False
    return sorted(levels, key=lambda x: (starts.get(x, np.inf), str(x)[0] != "<", str(x))), True


def is_harmless(values: pd.Series) -> bool:
    """Whether a column holds only answers such as yes and no, which can name nobody."""
    levels = {str(level).lower().removesuffix(".0") for level in values.dropna().unique()}
    return levels <= set(_ANSWERS)
