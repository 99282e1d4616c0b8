"""Read a table of any format, before any text is taken for a number."""

import io
import re
import zipfile
import zlib
from collections.abc import Callable, Collection
from itertools import product
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from misscvae_lite.data.names import plain
from misscvae_lite.data.reading import formats
from misscvae_lite.data.reading.archives import Part, only_part
from misscvae_lite.data.reading.cells import any_match, arrow_text
from misscvae_lite.data.reading.frames import emptied, side_by_side
from misscvae_lite.data.reading.header import TEXT, under_header
from misscvae_lite.data.reading.r_data import read_r
from misscvae_lite.data.reading.text import MAX_BYTES, encoding_of, telling_text, text_rows
from misscvae_lite.data.reading.values import LineFault

BLANKS = ["", ".", "na", "n/a", "#n/a", "nan", "null", "<na>"]
_ANY_CASE = sorted(
    {"".join(cased) for word in BLANKS for cased in product(*zip(word, word.upper(), strict=True))}
)
TOTALS = ["total", "totals", "grand total", "sum", "mean", "average"]
_DAMAGED = (pa.ArrowException, zipfile.BadZipFile, zlib.error, ParseError, KeyError)


class Contents(NamedTuple):
    """A file's columns, indexed by line.

    Attributes:
        columns: Trimmed text, missing where blank; or the file's own types, if it declares them.
        separator: A text file's separator, a tab for Excel, and "" where types are declared.
        labels: The labels that a Stata, SAS or SPSS file gives to its codes.
        titles: The label that such a file, or R's, gives to a column, where it gives one.
    """

    columns: pd.DataFrame
    separator: str
    labels: formats.ValueLabels
    titles: dict[str, str]


def read_contents(
    source: Path | Part,
    expect: Collection[str] = (),
    used: Callable[[str], bool] = lambda name: True,
    sheet: str | None = None,
    quotes: bool = True,
    keep_empty: bool = False,
) -> Contents:
    """Read a table. Only a column that is `used` can be refused.

    Names in `expect` help to find the header under a title. Without `quotes`, a quotation mark in
    a tab-separated file is a character like any other. `keep_empty` keeps rows with no values.
    """
    part = source if isinstance(source, Part) else only_part(source)
    path = Path(str(part))
    try:
        found = _read(part, set(map(plain, expect)), sheet, quotes)
    except _DAMAGED as error:
        raise ValueError(f"{path} cannot be read ({error}). Export it again.") from error
    columns: dict[str, pd.Series] = {}
    for position, (label, column) in enumerate(emptied(found.columns)):
        name = tidy_heading(label)
        column = blank_missing(column) if found.separator else _declared(column)
        if name and name not in columns:
            columns[name] = column
        elif name and used(name):
            raise ValueError(f"{path} has two columns named '{name}'. Rename or remove one.")
        elif used(name) and column.notna().any() and not (position == 0 and column.is_unique):
            raise ValueError(f"{path}: column {position + 1} has values but no name. Name it.")
    table = side_by_side(columns)
    table.index = table.index.rename("line")
    has_values = np.zeros(len(table), bool)
    for column in columns.values():
        has_values |= column.notna().to_numpy()
    filled = table if has_values.all() else table[has_values]
    if found.separator:
        refuse_totals(filled, path)
    labels = {tidy_heading(name): own for name, own in found.labels.items()}
    tidied = {tidy_heading(name): " ".join(title.split()) for name, title in found.titles.items()}
    titles = {name: title for name, title in tidied.items() if title}
    return Contents(table if keep_empty else filled, found.separator, labels, titles)


def _read(part: Part, wanted: set[str], sheet: str | None, quotes: bool) -> Contents:
    path, suffix = Path(str(part)), part.suffix
    in_place = not part.depth and (suffix in formats.PARQUET or suffix not in formats.NOT_TEXT)
    content = b"" if in_place else part.read(MAX_BYTES)
    if suffix in formats.OLD_SHEETS:
        raise ValueError(f"{path}: save it as CSV or .xlsx first.")
    if suffix in formats.EXCEL:
        rows = formats.sheet_rows(content, path, wanted, sheet)
        return Contents(under_header(rows, wanted, path), "\t", {}, {})
    if sheet:
        raise ValueError(f"{path} is no Excel workbook, so it has no sheet '{sheet}'. Name none.")
    if suffix in formats.PARQUET:
        frame = formats.read_parquet(path if in_place else io.BytesIO(content))
        declared = formats.Declared(frame, {}, {})
    elif suffix in formats.STATISTICAL:
        declared = formats.read_statistical(content, suffix, path)
    elif suffix in formats.R:
        declared = read_r(content, path)
    else:
        with part.open() if in_place else io.BytesIO(content) as file:
            encoding = encoding_of(telling_text(file), path)
            file.seek(0)
            rows, separator = text_rows(file, encoding, path, wanted, quotes)
            return Contents(under_header(rows, wanted, path), separator, {}, {})
    declared.frame.index = pd.RangeIndex(1, len(declared.frame) + 1)
    return Contents(declared.frame, "", declared.labels, declared.titles)


def tidy_heading(label: object) -> str:
    """Drop padding, and the apostrophe with which `write_table` keeps a cell from being run."""
    return re.sub(r"^'(?='*[=+@-])", "", " ".join(str(label).split()))


def blank_missing(column: pd.Series) -> pd.Series:
    """Trim text, and blank each spelling of a missing value. Among words, `Na` is sodium."""
    text = pc.ascii_trim(pc.utf8_trim_whitespace(arrow_text(column)), "\0")
    blanks = [cell for cell in _ANY_CASE if cell != "Na"]
    if pc.any(pc.equal(text, "Na")).as_py() and any_match(text, r"[-\d.,/ ]*\d"):
        blanks.append("Na")
    text = pc.if_else(pc.is_in(text, pa.array(blanks, text.type)), None, text)
    if pc.any(pc.starts_with(text, "'")).as_py():  # as `write_table` guards against a spreadsheet
        text = pc.replace_substring_regex(text, r"^'('*[=+@-])", r"\1")
    return pd.Series(pd.array(text, TEXT), column.index, name=column.name)


def _declared(column: pd.Series) -> pd.Series:
    """Give a typed column one of a few types. Lists and the like stay objects."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if column.dtype == "float32":  # the 22.8 that was typed, and not 22.799999
        return pd.Series(pa.array(column).cast(pa.string()).cast(pa.float64()), column.index, float)
    held = pd.api.types.infer_dtype(column)
    if held == "string":
        text = column.astype(TEXT).str.strip()
        return text.mask(text.isin([""]))
    if held.startswith("timedelta"):
        return pd.to_timedelta(column)
    if held.startswith("date"):
        # "No end" is often written as the year 9999, which pandas cannot hold.
        last = str(formats.LAST_DAY)
        days = column.map(lambda day: min(day.isoformat()[:10], last), na_action="ignore")
        return pd.to_datetime(days, errors="coerce").astype("datetime64[ns]")
    if held == "decimal" and all(value % 1 == 0 for value in column.dropna()):  # as ids are
        return pd.Series([v if pd.isna(v) else int(v) for v in column], column.index, "Int64")
    if held in ("boolean", "decimal", "empty", "floating", "mixed-integer-float"):
        return pd.Series(column.to_numpy(float, na_value=np.nan), column.index)
    return column.astype("Int64") if held == "integer" and column.dtype == object else column


def refuse_totals(table: pd.DataFrame, path: Path) -> None:
    """Stop if the last row, which must not be empty, is one of totals."""
    last = table.iloc[-1].dropna().iloc[0] if len(table) else ""
    if last.lower().rstrip(":") in TOTALS and (table == last).sum().sum() == 1:
        raise LineFault(lambda _: f"{path}, line {table.index[-1]} is a row of totals. Remove it.")


def in_days(spans: pd.Series) -> pd.Series:
    return pd.to_timedelta(spans) / pd.Timedelta(days=1)


def as_text(column: pd.Series) -> pd.Series:
    """Write a column of any type as text cells. A whole number has no decimal point."""
    if column.dtype == object or isinstance(column.dtype, pd.CategoricalDtype):
        return column.astype(object).map(str, na_action="ignore").astype(TEXT)
    if column.dtype.kind == "m":
        column = in_days(column)
    if pd.api.types.is_float_dtype(column):
        present = column.dropna()
        if ((present % 1 == 0) & (present.abs() < 2**53)).all():
            column = column.astype("Int64")
    return pd.Series(pa.array(column).cast(pa.string()), dtype=TEXT, name=column.name).set_axis(
        column.index
    )


def with_labels(column: pd.Series, labels: dict[object, str]) -> pd.Series:
    """Return a column's value labels, if it has one for every code. Otherwise it is a quantity."""
    if labels and column.dropna().isin(list(labels)).all():
        return column.astype(object).map(labels).astype("category")
    return column


def read_cells(
    source: Path | Part, expect: Collection[str] = (), quotes: bool = True
) -> pd.DataFrame:
    """Return a table as text cells, with a text file's separator in `attrs["separator"]`."""
    columns, separator, labels, _ = read_contents(source, expect, quotes=quotes)
    if not separator:
        labelled = {
            name: with_labels(columns[name], labels.get(name, {})) for name in columns.columns
        }
        columns = pd.DataFrame({name: blank_missing(as_text(c)) for name, c in labelled.items()})
    columns.attrs["separator"] = separator
    return columns
