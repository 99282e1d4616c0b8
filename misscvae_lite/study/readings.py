"""Read held-out people's blanks each way: as not recorded, and as unknown.

Their records are read as they are, and again after most of their test results are lost.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from misscvae_lite.data import formulas
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import plain
from misscvae_lite.study.predictions import AtHorizon
from misscvae_lite.study.samples import draw_sample, sample_size

LOST = 0.7  # the chance that a recorded result is blanked
# An average over what is unknown is slow, so a large cohort gives a sample. It has this share of
# the people, within these limits, or more if that would hold too few events.
SHARE, PEOPLE, EVENTS = 0.05, (5000, 10_000), 300
#: The keys of the further risks. The fourth reading is the model's ordinary prediction.
UNKNOWN, LOST_NOT_RECORDED, LOST_UNKNOWN = READINGS = "unknown", "lost", "lost_unknown"


class Readings(NamedTuple):
    """The same people's risks from the same records, with the blanks read each way.

    Attributes:
        records: What a reader calls those records.
    """

    records: str
    not_recorded: AtHorizon
    unknown: AtHorizon


@dataclass(frozen=True)
class EachWay:
    """What the judged model makes of blanks, at the last horizon of the main setting.

    Attributes:
        readings: Of the records as they are, and then with results lost. It may be empty.
        why_not: If it is empty, the reason.
        is_sample: Whether the people are a random sample of those who are held out.
        share_lost: The chance that each result was lost.
    """

    readings: tuple[Readings, ...] = ()
    why_not: str = ""
    is_sample: bool = False
    share_lost: float = LOST


def cannot_average(saved: Any) -> str:
    """Say why a model cannot read a blank as unknown. `saved` is None if a study fitted it."""
    if saved is not None and saved._averages:
        return "The model was saved by an earlier release, and must be fitted again for that."
    return "The model is of a kind that cannot read a blank as unknown."


def draw_losses(
    X: pd.DataFrame, y: pd.DataFrame, time: float, meaning: Meaning, seed: int
) -> pd.DataFrame:
    """Draw the sample, and mark the results that each of its people loses.

    Args:
        X: The predictors that have gaps.
        y, time: The held-out people's outcomes, and the horizon.
        meaning: Has the formulas, each of whose values is lost with any of its inputs.
    """
    rng = np.random.default_rng(seed)
    size = sample_size(y, time, np.clip(SHARE * len(y), *PEOPLE), EVENTS)
    people = X.loc[draw_sample(y, size, rng)]
    lost = people.notna() & (rng.random(people.shape) < LOST)
    for name in (name for name in meaning.formulas if name in lost):
        read = set(map(plain, formulas.inputs(formulas.parse(meaning.formulas[name]))))
        if inputs := [column for column in lost.columns if plain(column) in read]:
            lost[name] = people[name].notna() & lost[inputs].any(axis=1)
    return lost


def ways_to_read(
    model: Any, people: pd.DataFrame, lost: pd.DataFrame
) -> dict[str, tuple[Any, pd.DataFrame]]:
    """Return the model and the records that give each of `READINGS`, for some of the sample."""
    averaging = model.unknown_if_blank()
    fewer = people.copy()
    for name in lost.columns:
        fewer[name] = people[name].mask(lost[name][people.index])
    return {
        UNKNOWN: (averaging, people),
        LOST_NOT_RECORDED: (model, fewer),
        LOST_UNKNOWN: (averaging, fewer),
    }


def side_by_side(
    ordinary: AtHorizon, risks: Mapping[str, pd.Series], X: pd.DataFrame, lost: pd.DataFrame
) -> tuple[Readings, Readings]:
    """Set the `risks` of each of `READINGS` beside the ordinary ones, in the sample."""
    at = ordinary.take(ordinary.people.index.isin(lost.index))

    def read(label: str, risk: pd.Series, changed: pd.Index | None) -> AtHorizon:
        people = at.people.assign(risk=risk[at.people.index].astype(float))
        return AtHorizon(at.horizon, people, at.censoring, label, changed=changed)

    has_a_blank = lost.index[X.loc[lost.index, lost.columns].isna().any(axis=1)]
    has_lost = lost.index[lost.any(axis=1)]
    return (
        Readings(
            "As they are",
            read("Not recorded", at.risk, None),
            read("Unknown", risks[UNKNOWN], has_a_blank),
        ),
        Readings(
            f"{LOST:.0%} of results lost",
            read("Not recorded", risks[LOST_NOT_RECORDED], has_lost),
            read("Unknown", risks[LOST_UNKNOWN], has_lost),
        ),
    )
