"""The tables and findings that a report can hold. Neither accepts a raw number."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jinja2
import numpy as np
import pandas as pd

from misscvae_lite.report.cells import Cell, exact

PAGES = jinja2.Environment(
    loader=jinja2.PackageLoader("misscvae_lite.report", "pages"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
Row = Mapping[str, str | Cell]


class Output:
    """Something that can be shown in a notebook and stored for the report."""

    @property
    def exact(self) -> Self:
        """This output as the private report has it, with nothing hidden or rounded."""
        raise NotImplementedError

    def record(self) -> dict[str, Any]:
        """Return all that the report will know of this output, ready for JSON."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return PAGES.get_template("output.html").render(output=self.record())

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


@dataclass(frozen=True, repr=False)
class Finding(Output):
    """A few sentences, made with `words` if they hold cells. One that `leads` opens the summary."""

    title: str
    text: str
    leads: bool = False

    @property
    def exact(self) -> Self:
        return replace(self, text=exact(self.text))

    def record(self) -> dict[str, Any]:
        text = re.sub(r"(?<=[ (])-(?=\d)", "−", self.text)
        about = {"title": self.title, "caption": text, "leads": self.leads}
        return {"kind": "finding", "name": "summary"} | about


@dataclass(frozen=True, repr=False)
class Table(Output):
    """Rows of labels and of cells made by `Rules`.

    Attributes:
        name: Goes into the name of its CSV file.
        caption: The notes that go with it.
        appendix: Whether it goes at the back of the report.
        parts: Further tables that are drawn in the same figure, by name.
        even_decimals: Whether all the scores and risks in a column get the same number of decimals.
    """

    name: str
    title: str
    caption: str
    rows: Sequence[Row]
    appendix: bool = False
    parts: Mapping[str, "Table"] = field(default_factory=dict)
    even_decimals: bool = True

    def __post_init__(self) -> None:
        for row in self.rows:
            if not isinstance(row, Mapping) or not all(
                isinstance(value, str | Cell) for value in row.values()
            ):
                raise TypeError(
                    "A table's rows are dicts of labels and of cells that passed disclosure "
                    "control, such as study.rules.count(n). Raw values cannot be released."
                )
        if self.even_decimals:
            object.__setattr__(self, "rows", _with_even_decimals(self.rows))

    @property
    def exact(self) -> Self:
        rows = [{exact(key): exact(value) for key, value in row.items()} for row in self.rows]
        parts = {name: part.exact for name, part in self.parts.items()}
        return replace(self, caption=exact(self.caption), rows=rows, parts=parts)

    def frame(self, part: str = "text") -> pd.DataFrame:
        """Return the labels, and each cell's `text`, `value`, `low` or `high`."""
        return pd.DataFrame(
            {key: getattr(cell, part) if isinstance(cell, Cell) else cell for key, cell in pairs}
            for pairs in (row.items() for row in self.rows)
        )

    def numbers(self) -> pd.DataFrame:
        """Return the labels and the cells' values, to draw. Intervals are in "X low", "X high"."""
        values = self.frame("value")
        cells = list({key: 1 for row in self.rows for key in row if isinstance(row[key], Cell)})
        ends = [self.frame(end)[cells].add_suffix(f" {end}") for end in ("low", "high")]
        return pd.concat([values, *ends], axis=1)

    def spreadsheet(self) -> pd.DataFrame:
        """The table as shown, with blanks for dashes, plain digits, and intervals in columns."""
        text, plain = self.frame().fillna(""), self.frame("plain")
        low, high = self.frame("low"), self.frame("high")
        columns = {}
        for name in text:
            columns[name] = plain[name].astype(object).where(plain[name].notna(), text[name])
            for end, numbers in ((f"{name}, lower", low[name]), (f"{name}, upper", high[name])):
                written = [
                    _in_digits(x) if isinstance(x, float) and x == x else "" for x in numbers
                ]
                if any(written):
                    columns[end] = pd.Series(written)
        return pd.DataFrame(columns)

    def record(self) -> dict[str, Any]:
        text, sheet = self.frame().fillna(""), self.spreadsheet()
        numeric = {key for row in self.rows for key in row if isinstance(row[key], Cell)}
        return {
            "kind": "table",
            "name": self.name,
            "title": self.title,
            "caption": self.caption,
            "appendix": self.appendix,
            "counts": any(getattr(v, "is_count", False) for row in self.rows for v in row.values()),
            "columns": [str(column) for column in text],
            "numeric": [column in numeric for column in text],
            "rows": text.to_numpy().tolist(),
            "sheet": {str(name): list(cells) for name, cells in sheet.items()},
            "parts": [part.record() for part in self.parts.values() if part.rows],
        }


def _with_even_decimals(rows: Sequence[Row]) -> list[Row]:
    evened = [dict(row) for row in rows]
    alike = defaultdict(list)
    for row in evened:
        for column, cell in row.items():
            if isinstance(cell, Cell) and cell.is_shown and cell.with_decimals:
                alike[column].append((row, cell, cell.with_decimals))
    for column, cells in alike.items():
        decimals = max(cell.decimals for _, cell, _ in cells)
        for row, cell, again in cells:
            row[column] = replace(again(decimals), exact=cell.exact)
    return list(evened)


def _in_digits(number: float) -> str:
    """With no exponent, which a spreadsheet's guard would take for a formula."""
    return np.format_float_positional(number + 0.0, trim="-")
