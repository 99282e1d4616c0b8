"""Turn any table of predictors into the numbers that the model of censoring reads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types

_MOST_LEVELS = 250  # rarer categories share one level

Encoder = Callable[[pd.Series], np.ndarray]


class Features(NamedTuple):
    """How to encode each column, and which of the features are codes of categories.

    The first feature is the count of missing values, and the last is left free for the period.
    """

    encoders: list[Encoder]
    categorical: list[bool]

    @classmethod
    def learn(
        cls, X: pd.DataFrame, duration: np.ndarray, event: np.ndarray
    ) -> tuple["Features", np.ndarray]:
        """Return the encoding that suits these people, and their features."""
        encoders: list[Encoder] = []
        categorical = []
        for name, column in X.items():
            encoder, is_category = _encoder(column.infer_objects())
            if not is_category:
                values = encoder(column)
                if np.allclose(values, duration) or (event.any() and np.array_equal(values, event)):
                    raise ValueError(
                        f"censoring_covariates holds the outcome itself, as '{name}'. Give only "
                        "what was known at the start of follow-up."
                    )
            encoders.append(encoder)
            categorical.append(is_category)
        features = cls(encoders, [False, *categorical, False])
        return features, features.of(X)

    def of(self, X: pd.DataFrame) -> np.ndarray:
        """Return some people's features, with NaN for missing values: (rows, features)."""
        features = np.zeros((len(self.categorical), len(X)), dtype=np.float32)
        for position, (_, column) in enumerate(X.items()):
            values = self.encoders[position](column)
            features[0] += np.isnan(values)
            features[1 + position] = np.where(np.isinf(values), np.nan, values)
        return np.ascontiguousarray(features.T)


def _encoder(column: pd.Series) -> tuple[Encoder, bool]:
    """Return what turns columns like this into numbers, and whether those are only codes."""
    if types.infer_dtype(column) in ("date", "datetime", "datetime64"):
        first = _dates(column).min()
        return lambda values: _numbers((_dates(values) - first).dt.days), False
    if types.is_numeric_dtype(column):
        return _numbers, False
    commonest = pd.Index(column.value_counts().index[:_MOST_LEVELS], dtype=object)

    def codes(values: pd.Series) -> np.ndarray:
        found, levels = pd.factorize(values)  # -1 where missing, which picks the last code
        return np.r_[commonest.get_indexer(pd.Index(levels, dtype=object)) + 1, np.nan][found]

    return codes, True


def _dates(column: pd.Series) -> pd.Series:
    return pd.to_datetime(column, utc=True, errors="coerce")


def _numbers(column: pd.Series) -> np.ndarray:
    if not types.is_numeric_dtype(column):
        column = pd.to_numeric(column, errors="coerce")
    return column.to_numpy(dtype=float, na_value=np.nan)
