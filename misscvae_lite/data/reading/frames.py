"""Rearrange a large table without holding it twice. pandas 2 copies it all at nearly every step."""

from collections.abc import Iterable, Iterator, Mapping

import pandas as pd
import pyarrow as pa


def side_by_side(columns: Mapping[str, pd.Series], index: pd.Index | None = None) -> pd.DataFrame:
    """Return a table that shares these columns' values."""
    return pd.DataFrame(columns, index, copy=False)


def only(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Return `table[names]`, sharing its values."""
    return side_by_side({name: table[name] for name in names}, table.index)


def emptied(table: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """Yield each column and its name, taking it out of the table so that it can be freed."""
    names = list(table.columns)
    table.columns = pd.RangeIndex(len(names)).astype(str)  # since names may repeat
    for position, name in enumerate(names):
        yield name, table.pop(str(position))
        release()


def release() -> None:
    """Give back the memory that Arrow keeps for itself once its columns are gone."""
    pa.default_memory_pool().release_unused()
