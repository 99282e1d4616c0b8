"""A table on disk, whose columns are each read as the caller needs them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd

from misscvae_lite.data.kinds import is_quantity
from misscvae_lite.data.labels import to_labels
from misscvae_lite.data.meaning import blank_codes
from misscvae_lite.data.names import find_column
from misscvae_lite.data.reading import values
from misscvae_lite.data.reading.contents import (
    as_text,
    blank_missing,
    in_days,
    read_contents,
    with_labels,
)
from misscvae_lite.data.reading.frames import release
from misscvae_lite.data.reading.header import TEXT

#: Codes for a missing value: `999` in every predictor, `bmi=999` in one, or lists by column.
Missing = Collection[str] | Mapping[str, Collection[str]]


class TableFile:
    """Columns named in `named` must be there, and take that spelling. Only those `used` count.

    Those `hoped_for` only help to find the header.
    With `keep_left_out`, the other columns can be looked at, though none of them is ever refused.
    `spans` names the columns that the file declares to be lengths of time. They are read in days.
    `titles` holds each column's variable label, where a Stata, SAS, SPSS or R file gives one.
    """

    def __init__(
        self,
        path: Path,
        named: Collection[str],
        used: Callable[[str], bool],
        sheet: str | None = None,
        keep_empty: bool = False,
        hoped_for: Collection[str] = (),
        keep_left_out: bool = False,
    ) -> None:
        contents = read_contents(path, [*named, *hoped_for], used, sheet, keep_empty=keep_empty)
        found, separator, labels, titles = contents
        if found.empty:
            raise ValueError(f"{path} has no rows under its header. Export it again.")
        spelling: dict[str, str] = {}
        for name in named:
            if spelling.setdefault(own := find_column(name, found.columns, path), name) != name:
                raise ValueError(f"'{spelling[own]}' and '{name}' are one column of {path}.")
        self.path, self.declares_types = path, not separator
        self.headings: list[str] = list(found.columns)
        self.mark = values.usual_decimal_mark(found, separator)
        self.columns = {
            spelling.get(name, name): found[name] for name in found.columns if used(name)
        }
        self.left_out = {
            spelling.get(name, name): found[name]
            for name in found.columns
            if keep_left_out and not used(name)
        }
        self.spans = [name for name, column in self.columns.items() if column.dtype.kind == "m"]
        self.columns |= {name: in_days(self.columns[name]) for name in self.spans}
        self.value_labels = {spelling.get(name, name): own for name, own in labels.items()}
        self.titles: dict[str, str] = {
            spelling.get(name, name): title for name, title in titles.items() if used(name)
        }

    def blank(self, missing: Missing, predictors: Iterable[str]) -> dict[str, list[str]]:
        """Blank the codes for missing values, and return each predictor's."""
        predictors = list(predictors)
        if isinstance(missing, Mapping):
            pairs = [(name, code) for name, codes in missing.items() for code in codes]
        else:
            pairs = [(code.rpartition("=")[0], code.rpartition("=")[2]) for code in missing]
        codes: dict[str, list[str]] = {}
        for name, code in pairs:
            for own in [find_column(name, self.columns, self.path)] if name else predictors:
                codes.setdefault(own, []).append(code)
        for name, own_codes in codes.items():
            self.columns[name] = blank_codes(self.columns[name], own_codes)
        return {name: codes[name] for name in predictors if name in codes}

    def each(self, names: Iterable[str]) -> Iterator[str]:
        """Yield these names, and let go of each one's cells when the caller has read them."""
        for name in list(names):
            yield name
            del self.columns[name]
            release()

    def each_left_out(self) -> Iterator[pd.Series]:
        """Yield the columns that are left out: as numbers where they hold them."""
        for name in list(self.left_out):
            column = self.left_out.pop(name).rename(name)
            if column.dtype == TEXT and values.holds_numbers(column):
                with suppress(ValueError):
                    column = values.to_numbers(column, self.path, self.mark, required=True)
            if column.dtype != object:
                yield column.rename(name)

    def ids(self, name: str) -> pd.Series:
        """Text that keeps every character."""
        return values.to_ids(as_text(self.columns[name]), self.path)

    def as_written(self, name: str) -> pd.Series:
        """The cells, or their value labels where the file gives one to every code."""
        return with_labels(self.columns[name], self.value_labels.get(name, {}))

    def labels(self, name: str) -> pd.Series:
        """A categorical, even where the labels look like numbers."""
        return to_labels(self.as_written(name)).astype("category")

    def numbers(self, name: str) -> pd.Series:
        """Floats, or an error at the first cell that is no number."""
        column = self.columns[name]
        if not pd.api.types.is_numeric_dtype(column):
            cells = blank_missing(as_text(column))
            return values.to_numbers(cells, self.path, self.mark, required=True)
        numbers = column.astype(float)
        infinite = numbers.abs() == float("inf")
        values.refuse(numbers, infinite, self.path, "is infinite. Correct or blank it.")
        return numbers

    def holds_objects(self, name: str) -> bool:
        """Whether a column holds lists or the like, which no study can use."""
        return self.columns[name].dtype == object

    def holds_dates(self, name: str) -> bool:
        """Whether a column holds dates, even ones that cannot be read with certainty."""
        column = self.columns[name]
        if column.dtype == TEXT:
            written = not values.holds_numbers(column) and values.holds_dates(column)
            return written or values.holds_dates_as_numbers(column)
        return pd.api.types.is_datetime64_any_dtype(column)

    def inferred(self, name: str) -> pd.Series:
        """Floats, dates or a categorical: as the file declares, or else by what the cells hold."""
        column = self.as_written(name)
        if not self.declares_types:
            column = values.infer(column, self.path, self.mark)
            return column.astype("category") if column.dtype == object else column
        if pd.api.types.is_integer_dtype(column) and (column.abs() > 2**53).any():
            return self.ids(name).astype("category")
        if self.holds_dates(name):
            return values.to_dates(column, self.path) if column.dtype == TEXT else column
        return self.numbers(name) if is_quantity(column) else self.labels(name)
