"""Settle the horizons of an analysis, and check them before any long work."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from misscvae_lite.data.outcomes import DAYS
from misscvae_lite.study.settings import Analysis, read_time

NEARLY = 0.995  # follow-up this share of the way to a horizon reaches it: 1,826 days is 5 years


class Horizon(NamedTuple):
    """A time in the unit of `duration`, and how a reader would say it."""

    time: float
    label: str


def events_by(y: pd.DataFrame, time: float) -> int:
    """How many people were seen to have the outcome by `time`."""
    return int(((y["event"] == 1) & (y["duration"] <= time)).sum())


def round_down(time: float, unit: str, round_number: bool = False) -> Horizon:
    """Shorten a time to two figures or a round number, in years if it is over a year."""
    in_years = time * DAYS[unit] >= DAYS["years"]
    per_unit, name = (DAYS["years"] / DAYS[unit], "years") if in_years else (1, unit)
    power = 10 ** np.floor(np.log10(max(time / per_unit, 1e-9)))
    leading = [1, 2, 3, 5] if round_number else np.arange(10, 100) / 10
    amount = max((n * power for n in leading if n * power * per_unit <= time), default=0)
    return Horizon(float(amount * per_unit), label_of(amount, name))


def label_of(amount: float, unit: str) -> str:
    return f"{amount:,.6g} {unit.removesuffix('s') if amount == 1 else unit}"


def _meet_follow_up(horizon: Horizon, y: pd.DataFrame) -> Horizon:
    """Move a horizon back to the day on which follow-up was closed, if that is just before it."""
    duration = y["duration"]
    just_short = (duration >= NEARLY * horizon.time) & (duration < horizon.time)
    closed = duration[just_short & (y["event"] == 0)]
    if len(closed) <= (duration >= horizon.time).sum():
        return horizon
    return Horizon(float(closed.quantile(0.05, interpolation="lower")), horizon.label)


def read_horizon(text: str, y: pd.DataFrame, unit: str) -> Horizon:
    """Turn a time as it was typed into a horizon for these outcomes, which are in `unit`."""
    amount, typed_unit = read_time(text)
    time = amount * DAYS[typed_unit] / DAYS[unit] if typed_unit else amount
    return _meet_follow_up(Horizon(time, label_of(amount, typed_unit or unit)), y)


def choose_horizons(
    y: pd.DataFrame, unit: str, analysis: Analysis, limit: float = np.inf
) -> list[Horizon]:
    """Return the horizons in order: those listed, and those of the columns of existing risks.

    The default is a round time that a fifth of people are followed to. `limit` is the last time
    that a saved model predicts.
    """
    typed = [(text, "analysis.horizons") for text in analysis.horizons]
    for name, risks in analysis.existing_risks.items():
        typed.append((risks.horizon, f"analysis.existing_risks.{name}.horizon"))
    horizons = [(read_horizon(text, y, unit), key) for text, key in typed]
    if not horizons:
        reach = min(float(y["duration"].quantile(0.8)), limit) / NEARLY
        default = _meet_follow_up(round_down(reach, unit, round_number=True), y)
        horizons = [(default, "analysis.horizons")]

    usable = round_down(min(y["duration"].nlargest(analysis.fewest).min(), limit), unit)
    needed = max(analysis.fewest, 2 * analysis.folds)
    chosen: list[Horizon] = []
    for horizon, key in horizons:
        if (y["duration"] >= horizon.time).sum() < analysis.fewest:
            raise ValueError(
                f"{key}: fewer than {analysis.fewest} people are followed for {horizon.label}. "
                f"The longest usable horizon is {usable.label}."
            )
        if limit < NEARLY * horizon.time:
            raise ValueError(
                f"{key}: the model does not predict as far as {horizon.label}. The longest usable "
                f"horizon is {usable.label}."
            )
        if not horizon.time or events_by(y, horizon.time) < needed:
            raise ValueError(
                f"{key}: fewer than {needed} people have the outcome (event 1) within "
                f"{horizon.label}. Give a longer horizon, such as '{usable.label}', or more people."
            )
        if not np.isclose(horizon.time, [earlier.time for earlier in chosen]).any():
            chosen.append(horizon)
    return sorted(chosen)
