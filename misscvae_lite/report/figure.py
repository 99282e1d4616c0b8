"""A figure: a table that passed disclosure control, and a function that draws it."""

import base64
import io
import textwrap
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import matplotlib as mpl
from matplotlib.figure import Figure as Canvas
from matplotlib.text import Text

from misscvae_lite.report import style
from misscvae_lite.report.outputs import Output, Table

# An SVG holds its text as text, and no date or random id, so one table always gives one file.
_SETTINGS: Any = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "figure"}
_SETTINGS["axes.formatter.limits"] = -9, 9  # ticks in full, with no multiplier to overlook


@dataclass(frozen=True, repr=False)
class Figure(Output):
    """A picture of a table, released with it as SVG and PNG. It is drawn once for each report.

    Attributes:
        draw: Given the table and an empty Matplotlib figure, it draws the one on the other.
        alt: Describes the picture to someone who cannot see it.
        dpi: Of the PNG file.
        style: Matplotlib settings, such as `{"font.family": "serif"}`, in place of the usual ones.
    """

    table: Table
    draw: Callable[[Table, Canvas], object]
    alt: str
    dpi: int = 150
    style: Mapping[str, Any] = field(default_factory=dict)

    @property
    def exact(self) -> Self:
        return replace(self, table=self.table.exact, dpi=0)  # it needs no PNG

    @cached_property
    def _drawn(self) -> dict[str, Any]:
        drawn: dict[str, Any] = {"svg": "", "png": "", "texts": []}
        if not self.table.rows:
            return drawn
        formats: dict[str, Any] = {"svg": {"metadata": {"Date": None}}, "png": {"dpi": self.dpi}}
        with mpl.rc_context(_SETTINGS), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # the table beneath has the full label
            style.use()
            mpl.rcParams.update(self.style)  # type: ignore[arg-type]
            self.draw(self.table, canvas := Canvas(figsize=(9, 4)))
            self._refuse_people(canvas)
            _wrap_titles(canvas)
            for kind in formats if self.dpi else ["svg"]:
                canvas.savefig(picture := io.BytesIO(), format=kind, **formats[kind])
                drawn[kind] = base64.b64encode(picture.getvalue()).decode()
                canvas.set_layout_engine("none")  # laid out once, for both formats
        return drawn | {"texts": [text.get_text() for text in canvas.findobj(Text)]}

    def _refuse_people(self, canvas: Canvas) -> None:
        rows = sum(len(table.rows) for table in (self.table, *self.table.parts.values()))
        for axis in canvas.axes:
            dots = [len(dots.get_offsets()) for dots in axis.collections]  # type: ignore[arg-type]
            if max([0, *dots, *(len(line.get_path()) for line in axis.lines)]) > 3 * rows + 20:
                raise ValueError(
                    f"The figure '{self.table.title}' has more points than its table, so it may "
                    "show patients. Draw only from the table that the function is given."
                )

    def record(self) -> dict[str, Any]:
        kind = "figure" if self.table.rows else "table"
        return self.table.record() | {"kind": kind, "alt": self.alt} | self._drawn


def _wrap_titles(canvas: Canvas) -> None:
    """Break each panel's title to fit its width, so that none is clipped."""
    for axis in canvas.axes:
        inches = axis.get_position().width * canvas.get_figwidth()
        letters = max(10, int(inches * 125 / mpl.rcParams["font.size"]))
        lines = axis.get_title("left").splitlines()
        axis.set_title("\n".join(textwrap.fill(line, letters) for line in lines), loc="left")
