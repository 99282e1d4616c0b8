"""Lay out a panel for each predictor, from a table with `Predictor`, `Value` and `Level`."""

import math
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from numpy.typing import NDArray

from misscvae_lite.report.cells import figures
from misscvae_lite.report.outputs import Table
from misscvae_lite.report.pooling import NOT_RECORDED

BLANK_AT, EDGE = 1.24, 0.04  # where the values of a predictor run from 0 to 1
PANEL, LINE, LEGEND = 1.55, 0.18, 0.35  # heights, in inches
LETTERS = 27  # in a line of a panel's title
_SLANTED: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
Array = NDArray[np.float64]


class _Scale(NamedTuple):
    """A horizontal axis: where a predictor's values or levels lie, and its ticks."""

    x: Array
    ticks: Array
    labels: list[str]
    is_slanted: bool = False


def each(figure: Canvas, table: Table) -> Iterator[tuple[Axes, pd.DataFrame, pd.DataFrame]]:
    """Yield each predictor's labelled axes, its rows with a `Value`, and those with a `Level`.

    The column `x` says where each row lies. Values run from 0 to 1, on a logarithmic scale if their
    steps grow, and "Not recorded" stands apart. Room is left for a label and a legend. The places
    are worked out here, since Matplotlib's own layout of so many panels is slow.
    """
    rows = {str(title): own for title, own in table.numbers().groupby("Predictor", sort=False)}
    scales = {title: _scale(own) for title, own in rows.items()}
    across = min(3, len(rows)) if len(rows) != 4 else 2
    down = math.ceil(len(rows) / across)
    above = 0.15 + LINE * max(len(textwrap.wrap(title, LETTERS)) for title in rows)
    below = 0.7 if any(scale.is_slanted for scale in scales.values()) else 0.52
    height = down * (above + PANEL + below) + LEGEND
    figure.set_size_inches(9, height)
    figure.set_layout_engine("none")
    margins: dict[str, Any] = {"top": 1 - above / height, "bottom": (below + LEGEND) / height}
    places = figure.add_gridspec(
        down,
        across,
        left=0.075,
        right=0.985,
        wspace=0.18,
        hspace=(above + below) / PANEL,
        **margins,
    )
    for number, (title, scale) in enumerate(scales.items()):
        axis, own = figure.add_subplot(places[number], title=title), rows[title]
        has_blank = len(own) > len(scale.x)
        _label(axis, scale, has_blank)
        axis.grid(own["Level"].iloc[0] == "", axis="x")
        own = own.assign(x=[*scale.x, *[BLANK_AT] * has_blank])
        yield axis, own[own["Level"] == ""], own[own["Level"] != ""]


def _label(axis: Axes, scale: _Scale, has_blank: bool) -> None:
    look = _SLANTED if scale.is_slanted else {}
    axis.set_xticks(scale.ticks, scale.labels, fontsize=7.5 if look else 8.5, **look)
    axis.tick_params(axis="y", labelsize=8.5)
    axis.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    axis.set_xlim(-EDGE, BLANK_AT + 0.14 if has_blank else 1 + EDGE)
    if has_blank:
        axis.axvspan(BLANK_AT - 0.14, BLANK_AT + 0.14, color="#F0F0F0", linewidth=0, zorder=0)
        axis.spines["bottom"].set_bounds(-EDGE, 1 + EDGE)
        under = {"transform": axis.get_xaxis_transform(), "ha": "center", "va": "top"}
        axis.text(BLANK_AT, -0.06, NOT_RECORDED.replace(" ", "\n"), fontsize=8.5, **under)  # type: ignore[arg-type]


def _scale(rows: pd.DataFrame) -> _Scale:
    has_blank = rows["Level"].iloc[-1] == NOT_RECORDED and len(rows) > 1
    rows, letters = rows.iloc[: len(rows) - has_blank], 26 if has_blank else 34  # across the axis
    if rows["Level"].iloc[0]:
        return _of_levels(list(rows["Level"]), letters // len(rows))
    return _of_values(rows["Value"].to_numpy(float), letters)


def _of_levels(levels: list[str], letters: int) -> _Scale:
    x = (np.arange(len(levels)) + 0.5) / len(levels)
    wrapped = [textwrap.wrap(level, max(1, letters), break_long_words=False) for level in levels]
    if all(len(lines) < 3 and all(len(line) <= letters for line in lines) for lines in wrapped):
        return _Scale(x, x, ["\n".join(lines) for lines in wrapped])
    return _Scale(x, x, [level if len(level) < 16 else f"{level[:14]}…" for level in levels], True)


def _of_values(values: Array, letters: int) -> _Scale:
    """Ticks are the roundest numbers whose labels have room."""
    if len(values) < 2:
        return _Scale(np.array([0.5]), np.array([0.5]), [_written(values[0])])
    steps = np.diff(values)
    is_skewed = steps.max() > 1.1 * steps.min()
    scaled = np.log(values + (0 if values[0] else values[1])) if is_skewed else values
    x = (scaled - scaled[0]) / np.ptp(scaled)

    def have_room(ticks: list[float]) -> bool:
        widths = np.array([2 + len(_written(tick)) for tick in sorted(ticks)]) / letters
        gaps = np.diff(np.interp(sorted(ticks), values, x))
        return bool((gaps >= (widths[1:] + widths[:-1]) / 2).all())

    ticks: list[float] = []
    if is_skewed:
        for value in sorted(values, key=_roundness):
            ticks += [value] * have_room([*ticks, value])
    else:
        power = 10.0 ** math.floor(math.log10(np.ptp(values) / 4))
        for step in power * np.array([1, 2, 5, 10, 20]):
            first, last = math.ceil(values[0] / step - 1e-9), math.floor(values[-1] / step + 1e-9)
            ticks = [step * number for number in range(first, last + 1)]
            if step >= 0.99 * steps.min() and len(ticks) < 8 and have_room(ticks):
                break
        ticks = ticks if len(ticks) > 1 else [values[0], values[-1]]
    ticks.sort()
    return _Scale(x, np.interp(ticks, values, x), [_written(tick) for tick in ticks])


def _written(value: float) -> str:
    return figures(float(value), 12)


def _roundness(value: float) -> tuple[int, bool]:
    digits = "".join(filter(str.isdigit, _written(value))).strip("0")
    return len(digits), digits not in "125"
