"""Which labels may leave, and in what order they stand."""

from typing import Any

import numpy as np
import pandas as pd

from misscvae_lite.data.small_groups import positions
from misscvae_lite.study.proposals import may_name_someone

_ANSWERS = "0 1 yes no y n true false positive negative unknown male female m f".split()


def has_more_values(values: pd.Series, few: int) -> bool:
    """Whether a column has more than a few different values. Its first rows usually tell."""
    return values.iloc[:1000].nunique() > few or values.nunique() > few


def is_a_code(values: pd.Series) -> bool:
    """Whole numbers named for a place are withheld. The report says so, and how to show them."""
    return may_name_someone(values.name) and bool((values.dropna() % 1 == 0).all())


def in_order(values: pd.Series) -> tuple[list[Any], bool]:
    """Return a column's levels, and whether their order means something, as in 1, 2 and 3+."""
    levels, place = list(values.dropna().unique()), positions(values)
    return sorted(levels, key=lambda level: (place.get(level, np.inf), str(level))), bool(place)


def is_harmless(values: pd.Series) -> bool:
    """Whether a column holds only answers such as yes and no, which can name nobody."""
    if has_more_values(values, 500):  # more than every spelling of every answer
        return False
    levels = {str(level).lower().removesuffix(".0") for level in values.dropna().unique()}
    return levels <= set(_ANSWERS)
