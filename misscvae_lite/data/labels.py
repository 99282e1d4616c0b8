"""When two spellings are one category. Files and DataFrames, training and prediction all agree."""

import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Cells = NDArray | pd.Categorical  # a column without an index
Values = pd.Series | Cells  # a column
YES, NO = ("1", "yes", "y", "t"), ("0", "no", "n", "f")  # as `label_key` writes them


def spelled(level: object) -> str:
    """Write a level as a reader should see it, so that 2.0 is "2"."""
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def _tidy(value: object) -> str:
    """Write a value as text without what can never matter: padding, and a whole number's `.0`."""
    return _tidy_text(str(value))


@lru_cache(maxsize=1024)
def _tidy_text(text: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).split())
    text = re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", text)
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", text)
    return {"true": "1", "false": "0"}.get(text.lower(), text)


def _distinct_labels(column: Values) -> tuple[NDArray[np.integer], list[str]]:
    """Each row's place among the column's different values, or -1 if missing, and their text."""
    cells = column.array if isinstance(column, pd.Series) else column
    distinct: Any
    if isinstance(cells, pd.Categorical):
        codes, levels = cells.codes, cells.categories
        in_use = np.flatnonzero(np.bincount(codes[codes >= 0]))
        place = np.full(len(levels) + 1, -1, dtype=codes.dtype)  # a blank's code is -1
        place[in_use] = np.arange(len(in_use))
        positions, distinct = place[codes], levels[in_use]
    else:
        positions, distinct = pd.factorize(column)
    if distinct.dtype.kind == "f":
        distinct = distinct + 0.0  # rounding may leave -0.0, which is 0
    return positions, [_tidy(value) for value in distinct]


def tidied(column: Values) -> NDArray[np.object_]:
    """Return a column of any type as text, with NaN where it is missing or blank."""
    positions, labels = _distinct_labels(column)
    return np.array([*(label or np.nan for label in labels), np.nan], dtype=object)[positions]


def as_categorical(column: Values, order: Sequence[str] | None = None) -> pd.Categorical:
    """Return what `tidied` does, with a small code for each row in place of its text.

    Its levels are those that occur, sorted. Given an `order`, they are those, and are ordered.
    """
    positions, labels = _distinct_labels(column)
    levels = sorted(set(labels) - {""}) if order is None else order
    place = {level: number for number, level in enumerate(levels)}
    codes = np.array([*(place.get(label, -1) for label in labels), -1], dtype=np.int32)
    kind = pd.CategoricalDtype(pd.Index(levels, dtype=object), ordered=order is not None)
    return pd.Categorical.from_codes(codes[positions], dtype=kind, validate=False)


def _without_zeros(label: str) -> str:
    return re.sub(r"^(-?)0+(\d+)$", r"\1\2", label)


def label_key(value: object) -> str:
    """Return what is left of a label without its case, final full stops or a number's zeros."""
    key = _without_zeros(unicodedata.normalize("NFKC", _tidy(value)).casefold())
    return key.rstrip("0") if re.fullmatch(r"-?\d+\.\d+", key) else key.rstrip(".") or key


def is_code(label: str) -> bool:
    """Whether a label may be a code, in which every character counts: H33.., XaIPa, 010 or Aa."""
    pattern = r"\d|\.\.|^[A-Z][a-z][A-Z]|(?i:^([a-z])/?\1$)"
    return " " not in label and bool(re.search(pattern, label))


def _rivals(labels: Sequence[str]) -> list[list[str]]:
    """Group the distinct labels that share a key, keeping their order."""
    groups = defaultdict(list)
    for label in dict.fromkeys(labels):
        groups[label_key(label)].append(label)
    return list(groups.values())


def to_labels(column: pd.Series, warn: bool = True) -> pd.Series:
    """Return a column of any type as text, with each category in its commonest spelling.

    Codes that differ only in case or zeros are kept apart, with a warning. Blank text is missing.
    A categorical has declared its levels, so they all stay apart.
    """
    if isinstance(column.dtype, pd.CategoricalDtype):
        return pd.Series(tidied(column), column.index, dtype=object, name=column.name)
    positions, labels = _distinct_labels(column)
    counts = pd.Series(np.bincount(positions[positions >= 0]), labels).groupby(level=0).sum()
    order = sorted(counts.index, key=lambda label: (-counts[label], len(label), label.swapcase()))
    spelling: dict[str, object] = {}
    for group in _rivals(order):
        if len(group) > 1 and all(map(is_code, group)):
            spelling |= {label: label for label in group}
            if warn:
                warnings.warn(
                    f"Column {column.name!r} holds both {group[0]!r} and {group[1]!r}. They are "
                    "kept as different codes. If they mean the same, give them one spelling.",
                    stacklevel=2,
                )
        else:
            spelling |= dict.fromkeys(group, _without_zeros(group[0]) or np.nan)
    written = np.array([*(spelling[label] for label in labels), np.nan], dtype=object)
    return pd.Series(written[positions], column.index, dtype=object, name=column.name)


def match_labels(column: Values, levels: Sequence[str]) -> NDArray[np.intp]:
    """Return each value's place among `levels`, or -1 if it is missing or none of them.

    The same spelling matches first. Failing that, the one level with the same key does, unless
    the value is a code and the column also holds that level as it is spelled.
    """
    positions, labels = _distinct_labels(column)
    exact = {level: place for place, level in enumerate(levels)}
    if exact.keys() >= set(labels):
        return np.array([*map(exact.get, labels), -1], dtype=np.intp)[positions]
    by_key = {label_key(group[0]): group[0] for group in _rivals(levels) if len(group) == 1}
    present = set(labels)

    def place(label: str) -> int:
        level = label if label in exact else by_key.get(label_key(label))
        if level is None or (level != label and level in present and is_code(label)):
            return -1
        return exact[level]

    return np.array([*map(place, labels), -1], dtype=np.intp)[positions]
