"""The one reader and the one writer of tables with a row for each patient."""

import os
import re
from collections.abc import Collection
from pathlib import Path

import pandas as pd

from misscvae_lite.data.labels import to_labels
from misscvae_lite.data.names import plain
from misscvae_lite.data.reading.table_file import TableFile
from misscvae_lite.files import atomic_path, check_writable


def read_table(
    path: str | os.PathLike[str],
    text: Collection[str] = (),
    categorical: Collection[str] = (),
    numbers: Collection[str] = (),
    columns: Collection[str] | None = None,
    drop: Collection[str] = (),
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a text, Excel, Parquet, Stata, SAS, SPSS or R table, compressed or not.

    Names are matched whatever their letter case or padding, and come back spelled as given here.
    Any other column keeps the type that the file declares, or else becomes floats, dates or
    labels, by what it holds. A column of lists is left out.

    Args:
        path: The file.
        text: Ids, which keep every character.
        categorical: Labels, even where they look like numbers: `01`, `1.0` and `1` all give "1".
        numbers: Columns that must be numbers.
        columns: Read only these.
        drop: Leave these unread.
        sheet: The sheet of an Excel workbook. By default it is the one with the named columns.
    """
    dropped, kept = set(map(plain, drop)), set(map(plain, columns or ()))
    file = TableFile(
        Path(path),
        named=[*text, *categorical, *numbers, *(columns or ()), *drop],
        used=lambda name: plain(name) not in dropped and (columns is None or plain(name) in kept),
        sheet=sheet,
    )
    table = {}
    for name in file.each(file.columns):
        if name in text:
            table[name] = file.ids(name)
        elif name in categorical:
            table[name] = _plain_text(file.labels(name), numbers_too=True)
        elif name in numbers:
            table[name] = file.numbers(name)
        elif not file.holds_objects(name):
            table[name] = _plain_text(file.inferred(name))
    # Given plain lists, pandas holds text in its own type for it, which depends on its version.
    lists = {name: own.tolist() for name, own in table.items() if own.dtype == object}
    return pd.DataFrame(table | lists).reset_index(drop=True)


def _plain_text(column: pd.Series, numbers_too: bool = False) -> pd.Series:
    """Give labels as plain text, unless they need their type to stay apart, or to stay labels."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    levels = column.cat.categories.to_series().astype(object)
    merge = to_labels(levels, warn=False).nunique() < len(levels)
    numbers = levels[levels.astype(str).str.fullmatch(r"-?\d+(\.\d+)?")]
    like_numbers = len(numbers) and max(map(len, numbers)) < 16  # longer ones are plainly ids
    return column if merge or (like_numbers and not numbers_too) else column.astype(object)


def check_output(path: str | os.PathLike[str]) -> Path:
    """Refuse a file that `write_table` cannot write, so that a caller can ask before long work."""
    check_writable(target := _table_name(path))
    return target


def _table_name(path: str | os.PathLike[str]) -> Path:
    if Path(path).suffix.lower() not in (".csv", ".parquet"):
        raise ValueError(f"Cannot write {path}: end its name in .csv or .parquet.")
    return Path(path)


def write_table(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write CSV or Parquet. In CSV, an apostrophe goes before text that would run as a formula."""
    with atomic_path(_table_name(path)) as scratch:
        if scratch.suffix.lower() == ".parquet":
            frame.to_parquet(scratch, index=False)
        else:
            safe = frame.rename(columns=_inert)
            for name in safe.select_dtypes(exclude=["number", "bool", "datetime"]):
                safe[name] = safe[name].astype(object).map(_inert)
            safe.to_csv(scratch, index=False, encoding="utf-8", lineterminator="\r\n")


def _inert(cell: object) -> object:
    if isinstance(cell, str) and re.match(r"(?!-[\d.]+\Z)[\s']*[=+@-]", cell):
        return "'" + cell.lstrip()
    return cell
