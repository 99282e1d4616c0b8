"""What kind of thing a column is. It is decided here, once, and a fitted model stores it.

`typed` makes any column either floats or a pandas categorical, and later steps read only that
type. `kind_of` then tells the flags and the constants from the rest.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import issparse

from misscvae_lite.data.labels import Values, as_categorical, tidied, to_labels
from misscvae_lite.refusals import Refusal

Kind = Literal["number", "flag", "category", "constant"]
FEWEST = 5  # people; anything rarer cannot be estimated, so no fit has a lower threshold
FEW_VALUES = 20  # a column with more different numbers is a quantity, and no list of codes
_QUANTITY = r"-?(?:0|[1-9]\d{0,5})(?:\.\d+)?(?:[eE][+-]?\d+)?"  # not 007, nor a long id


def as_table(X: Any) -> pd.DataFrame:
    """View `X` as a DataFrame whose column names are distinct strings."""
    if issparse(X):
        raise ValueError("X is sparse, which cannot show a missing value. Give a DataFrame.")
    if not isinstance(X, pd.DataFrame | dict) and np.ndim(X) != 2:
        raise ValueError("Reshape your data: X must have one row per patient, as a DataFrame has.")
    table = pd.DataFrame(X if isinstance(X, pd.DataFrame | dict | list) else np.asarray(X))
    table.columns = pd.Index([str(name) for name in table.columns])
    if table.columns.has_duplicates:
        name = table.columns[table.columns.duplicated()][0]
        raise ValueError(f"Column {name!r} appears twice. Rename or drop one of them.")
    return table


def is_quantity(column: pd.Series) -> bool:
    """Whether a column holds numbers. Text is labels, unless it is many different numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    if column.dtype.kind in "biuf":
        return True
    held = pd.api.types.infer_dtype(column.dropna())
    if held.startswith(("date", "time", "period")):
        raise ValueError(
            f"Column {column.name!r} holds dates or times. Make it a number, such as an age."
        )
    if held not in ("string", "mixed", "mixed-integer"):
        return True
    labels = pd.Series(tidied(column)).dropna().drop_duplicates().astype(str)
    numbers = labels.str.fullmatch(_QUANTITY)
    codes = labels.str.fullmatch(r"\d+") & ~numbers
    many = numbers.sum() > (FEW_VALUES if held == "string" else 0)
    return bool(labels.empty or (many and numbers.mean() > 0.5 and not codes.any()))


def typed(column: pd.Series) -> pd.Series:
    """Return a quantity as floats, and anything else as a categorical of text."""
    if is_quantity(column):
        numbers = as_numbers(column, str(column.name))
        return pd.Series(numbers, column.index, name=column.name, copy=False)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return to_labels(column, warn=False).astype("category")
    order = None
    if column.cat.ordered:
        order = pd.Series(tidied(pd.Series(column.cat.categories))).dropna().unique().tolist()
    return pd.Series(as_categorical(column, order), column.index, name=column.name, copy=False)


class Tally(NamedTuple):
    """The different values that a column holds, in order, and how many people have each."""

    values: NDArray
    people: NDArray[np.intp]

    @classmethod
    def of(cls, column: pd.Series) -> "Tally":
        """Count a column of numbers, or a categorical."""
        if isinstance(column.array, pd.Categorical):
            codes, levels = column.array.codes, column.array.categories.to_numpy(object)
            people = np.bincount(codes[codes >= 0], minlength=len(levels))
            return cls(levels[people > 0], people[people > 0])
        return cls(*np.unique(recorded_values(column), return_counts=True))


def recorded_values(column: pd.Series) -> NDArray:
    """A column without its blanks, and without the index that `dropna` would copy."""
    is_blank = pd.isna(column.array)
    return np.asarray(column.array[np.flatnonzero(~is_blank)] if is_blank.any() else column.array)


def kind_of(tally: Tally) -> Kind:
    """The kind of a column that `typed` gave, once its small groups are pooled.

    A flag is a yes or no, coded as two of -1, 0, 1 and 2. A constant has too few different values
    to learn from, though whether it is missing may still count.
    """
    values, people = tally
    if people.sum() - people.max(initial=0) < FEWEST:
        return "constant"
    if values.dtype == object:
        return "category"
    return "flag" if len(values) == 2 and set(values) <= {-1, 0, 1, 2} else "number"


def as_numbers(column: Values, name: str) -> NDArray[np.float64]:
    """Return a column as floats, with NaN where it is missing, or stop at what is no number."""
    if column.dtype.kind in "cmM":
        raise ValueError(
            f"Column {name!r} must hold numbers. Complex data not supported, nor dates."
        )
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        numbers = np.asarray(column.to_numpy() if isinstance(column, pd.Series) else column, float)
    else:
        cells = pd.Series(column).astype(object)
        numbers = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        for stray in pd.Series(tidied(cells[np.isnan(numbers)])).dropna():
            raise _not_a_number(name, stray)
    if np.isinf(numbers).any():
        raise ValueError(f"Column {name!r} holds infinity. Replace it by a number or a blank.")
    return numbers


def _not_a_number(name: str, stray: str) -> Refusal:
    return Refusal(
        lambda say: (
            f"Column {name!r} holds numbers, but also {stray!r}. Replace such text by a "
            f"number or a blank or, if the column holds categories, {say.categorical}."
        )
    )
