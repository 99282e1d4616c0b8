"""What a report shows of a number or a label. Each carries its twin for the private report."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, eq=False)
class Cell:
    """What a table shows, and the same rounded numbers for a plot. NaN where they are hidden.

    `plain` is the cell in a CSV file, where that differs from its text. `exact` is its twin. A cell
    that chose its own `decimals` can be written again `with_decimals`, to match its column.
    """

    text: str
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    plain: str | None = field(default=None, repr=False)
    is_count: bool = field(default=False, repr=False)
    exact: "Cell | None" = field(default=None, repr=False)
    decimals: int = field(default=0, repr=False)
    with_decimals: "Callable[[int], Cell] | None" = field(default=None, repr=False)

    @property
    def is_shown(self) -> bool:
        """Whether it gives a number."""
        return math.isfinite(self.value) and not self.is_small

    @property
    def is_small(self) -> bool:
        """Whether it stands for a count, or for all but a count, that is too small to show."""
        return self.text.removeprefix("All but ").startswith("<")

    def __str__(self) -> str:
        return self.text

    def __eq__(self, other: object) -> bool:
        """Cells are equal if they show the same, though a NaN is not equal to itself."""
        return isinstance(other, Cell) and repr(self) == repr(other)

    def __hash__(self) -> int:
        return hash(self.text)


HIDDEN, BLANK = Cell("–", plain=""), Cell("")


class Text(str):
    """Words that read otherwise, as `exact`, in the private report. Adding to them keeps both."""

    exact: str

    def __new__(cls, shown: str, exact: str = "") -> "Text":
        text = super().__new__(cls, shown)
        text.exact = exact or str(shown)
        return text

    def __add__(self, other: str) -> "Text":
        return words("{}{}", self, other)

    def __radd__(self, other: str) -> "Text":
        return words("{}{}", other, self)


def exact(value: Any) -> Any:
    """Return a cell or a label as the private report has it."""
    return getattr(value, "exact", None) or value


def words(text: str, *values: object) -> Text:
    """Put cells and labels in the place of each `{}`, for the release and for its exact twin."""
    return Text(text.format(*values), text.format(*map(exact, values)))


def figures(value: float, significant: int = 3, spread: float = math.inf) -> str:
    """Write a number to a few figures, or more where its `spread` is small, as a year's is."""
    if not value or not math.isfinite(value):
        return f"{value:z.0f}"
    decimals = significant - 1 - math.floor(math.log10(abs(value)))
    if decimals < 0 and spread < 10 ** (1 - decimals):
        decimals = min(0, 1 - math.floor(math.log10(max(spread, 1))))
    shown = round(value, decimals)
    return f"{shown:z,.15g}" if abs(shown) >= 10_000 else f"{shown:z.15g}"
