"""Notebook output that reads well both in JupyterLab and in the rendered book."""

import base64
import html
import inspect
import io
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython import get_ipython
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure
from pandas.io.formats.style import Styler

_DPI = 160


def say(text: str) -> None:
    """Show Markdown prose, so that its numbers can be computed.

    The text is trusted. Anything read from a user's files belongs in a `table`, which escapes it.
    """
    display(Markdown(inspect.cleandoc(text)))


def claim(holds: object, text: str) -> None:
    """Show a statement about a result, or raise `AssertionError` if it does not hold."""
    if not holds:
        raise AssertionError(f"This run does not support the claim: {' '.join(text.split())}")
    say(text)


def figure(fig: Figure, caption: str, alt: str) -> None:
    """Show and close a figure, on a white ground that stays legible in a dark theme.

    `caption` (Markdown) says what to see. `alt` describes the picture to someone who cannot.
    """
    png = io.BytesIO()
    fig.savefig(png, format="png", dpi=_DPI, facecolor="white", bbox_inches="tight")
    plt.close(fig)
    inches = int.from_bytes(png.getvalue()[16:20]) / _DPI  # the PNG's width, labels and all
    picture = (
        f'<img alt="{html.escape(" ".join(alt.split()))}" width="{100 * inches:.0f}" '
        'style="max-width:100%;height:auto" '
        f'src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
    )
    display(HTML(f'<div class="book-figure">{picture}</div>'))
    say(f"**Figure.** {' '.join(caption.split())}")


def _cell_number() -> int | None:
    shell = get_ipython()
    return shell.execution_count if shell else None


class _Shown(pd.DataFrame):
    """A frame that does not appear a second time when its `table` call ends a cell."""

    _shown_in: int | None = None

    def _ipython_display_(self) -> None:
        if _cell_number() != self._shown_in:
            display(pd.DataFrame(self))


def table(
    frame: pd.DataFrame | pd.Series,
    caption: str = "",
    digits: int = 3,
    formats: Mapping[Any, str] | None = None,
    brackets: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """Show a table whose text stays text, and which scrolls in its own box on a narrow screen.

    Floats get `digits` decimals, unless `formats` gives their column a format such as
    ``"{:.1%}"``. A missing value shows as a dash. An unnamed index of whole numbers is left out.
    `brackets` holds a second number for each cell, such as a standard deviation, under the same
    labels in any order.

    Returns the frame that was shown, with its labels and its unrounded values. A `claim` that
    reads it is about the table that the reader sees.
    """

    def cell(value: Any, column: Any) -> str:
        if pd.isna(value):
            return "–"
        if formats and column in formats:
            return formats[column].format(value)
        if isinstance(value, float | np.floating):
            return f"{value:z,.{digits}f}"
        return f"{value:,}" if pd.api.types.is_integer(value) else str(value)

    frame = pd.DataFrame(frame)
    text = frame.astype(object).set_axis(frame.index.copy()).set_axis(frame.columns.copy(), axis=1)
    left = ["tbody th", "th.index_name"]
    for position, (column, values) in enumerate(frame.items()):
        cells = [cell(value, column) for value in values]
        if brackets is not None:
            seconds = [cell(value, column) for value in brackets[column].loc[frame.index]]
            cells = [f"{a}\N{NO-BREAK SPACE}({b})" for a, b in zip(cells, seconds, strict=True)]
        text.iloc[:, position] = cells
        if any(isinstance(value, str) and value[:1].isalpha() for value in values):
            left.append(f".col{position}")
    for axis in text.axes:
        axis.names = [name and html.escape(str(name)) for name in axis.names]
    if text.index.nlevels == text.columns.nlevels == 1:  # one header row, not two
        text.columns.name, text.index.name = text.index.name, None
    styler = Styler(text, cell_ids=False, escape="html")
    for axis_name in ("index", "columns"):
        styler.format_index(lambda label: html.escape(str(label)), axis=axis_name)
    if frame.index.name is None and pd.api.types.is_integer_dtype(frame.index):
        styler.hide()
    styler.set_table_styles(
        [
            {"selector": "tr > *", "props": "text-align: right"},
            {"selector": ", ".join(left), "props": "text-align: left"},
        ]
    )
    markup = styler.to_html()
    if caption:
        say(f"**Table.** {' '.join(caption.split())}")
    # The last two classes keep MathJax from reading a pair of dollar signs as maths.
    box = 'class="book-table tex2jax_ignore mathjax_ignore" style="overflow-x:auto" tabindex="0"'
    display(HTML(f"<div {box}>{markup}</div>"))
    shown = _Shown(frame.copy())
    shown._shown_in = _cell_number()
    return shown


def source(*objects: Callable[..., Any]) -> None:
    """Show the real source of functions, methods or classes, each under its dotted name."""
    for item in objects:
        code = textwrap.dedent(inspect.getsource(item))
        display(Markdown(f"````python\n# {item.__module__}.{item.__qualname__}\n{code}````"))
