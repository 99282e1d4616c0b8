"""Before a prediction: can these data mean what they meant in training?

A fault in a whole column stops the prediction. A fault in a few rows marks those rows. Patients
who are only sicker or older than those in training are neither.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.data.checks.alarms import (
    LIMITS,
    extreme,
    far,
    further_steps,
    outside,
    refuse_changes,
    unseen,
)
from misscvae_lite.data.checks.missing_codes import USUAL_CODES
from misscvae_lite.data.derivation import Derivation
from misscvae_lite.data.kinds import as_numbers
from misscvae_lite.data.labels import tidied
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import plain
from misscvae_lite.data.profile import Profile, Summary

NEWLY_MISSING = "is missing, which it seldom or never was in training"
UNSEEN = "has a value that was rare or unseen in training, which is not used"
OUTSIDE = "is outside its range in training"
EXTREME = "is far outside its range in training"
OFF_SCALE = "lies between the steps of its scale"
IMPLAUSIBLE = "is implausible, and taken as missing"
CONVERTED = "is implausible, and converted from another unit"
CONTRADICTS = "contradicts its inputs, and is worked out from them"
#: Codes that are no value, where they lie far from the rest.
CODES = USUAL_CODES[(USUAL_CODES < 0) | (LIMITS.sure_code <= USUAL_CODES)]


@dataclass(frozen=True)
class Screened:
    """The cleaned predictors, what was remarked on with the rows it concerns, and who is out."""

    columns: dict[str, NDArray]  # floats or labels, with NaN where missing
    remarks: dict[tuple[str, str], NDArray[np.bool_]]  # by column, and what is said of it
    exclusions: NDArray[np.object_]

    @property
    def eligible(self) -> NDArray[np.bool_]:
        return self.exclusions == ""

    def alarms(self) -> dict[str, int]:
        """How many rows each remark, and each reason for giving no risk, concerns.

        A few values just outside the range are left out, since any large table holds some.
        """
        counts = {
            f"Column {name!r} {what}.": int(rows.sum())
            for (name, what), rows in self.remarks.items()
            if what != OUTSIDE or rows.mean() >= LIMITS.part
        }
        return counts | Counter(self.exclusions[~self.eligible])

    def notes(self) -> list[str]:
        """One line of text for each row, which is empty where there is nothing to say."""
        notes = self.exclusions.copy()
        for (name, what), rows in self.remarks.items():
            notes[rows] += f"Column {name!r} {what}. "
        return [note.rstrip() for note in notes]


def screen(
    X: pd.DataFrame,
    profile: Profile,
    meaning: Meaning,
    trusted: Collection[str] = (),
    checks: bool = True,
) -> Screened:
    """Clean the predictors as they were in training, and stop where one has changed its meaning.

    Without `checks` they are only cleaned. A `trusted` one is also not overruled by its formula.
    """
    summaries, derivation = profile.predictors, None
    absent = [name for name in summaries if name not in X.columns]
    if meaning.formulas:
        derivation = Derivation(meaning, profile)
        summaries = derivation.columns
        absent = [name for name in absent if not derivation.can_give(name, X.columns)]
    if absent:
        raise ValueError(
            f"The model needs columns that are absent: {', '.join(map(repr, absent))}. "
            "Add them under these names, empty where nothing was measured."
        )
    exclusions = meaning.exclusions(X, trusted)
    eligible = exclusions == ""
    columns: dict[str, np.ndarray] = {}
    remarks = {
        (name, f"is absent, and the model is only for people with {meaning.whom(name)}"): eligible
        for name in meaning.eligible
        if meaning.column(name, X) is None and name not in trusted
    }
    for name, summary in summaries.items():
        given = meaning.without_codes(X[name]) if name in X else pd.Series(np.nan, X.index)
        written: NDArray = (
            as_numbers(given, name) if is_numeric(name, summary, meaning) else tidied(given)
        )
        if derivation and name in meaning.formulas and not (name in trusted and name in X):
            written, contradicts = derivation.reconcile(name, written, columns)
            if (rows := contradicts & eligible).any():
                remarks[name, CONTRADICTS] = rows
        values = columns[name] = meaning.within_range(name, written)
        if name in trusted or not checks:
            continue
        # People whom the model is not for, such as children, may differ from training in any way.
        checked = eligible | _in_another_unit_of_age(name, written, meaning)
        refuse_changes(name, written[checked], values[checked], summary, meaning.units.get(name))
        for what, rows in _odd_rows(written, values, summary).items():
            if (rows := rows & eligible).any():
                remarks[name, what] = rows
                if what == (UNSEEN if summary.kind == "flag" else IMPLAUSIBLE):
                    columns[name] = np.where(rows, np.nan, values)
    return Screened({name: columns[name] for name in profile.predictors}, remarks, exclusions)


def is_numeric(name: str, summary: Summary, meaning: Meaning) -> bool:
    """Whether a column is read as numbers, and not as labels."""
    return summary.kind in ("number", "flag") or name in meaning.ranges or name in meaning.formulas


def _in_another_unit_of_age(name: str, written: NDArray, meaning: Meaning) -> bool:
    """Ages in months would make everyone ineligible, which is the column's fault, not theirs."""
    is_limited_age = plain(name) == "age" and name in meaning.eligible and written.dtype.kind == "f"
    oldest = LIMITS.oldest
    return is_limited_age and bool((written > oldest).sum() > (written <= oldest).sum())


def _odd_rows(written: NDArray, values: NDArray, summary: Summary) -> dict[str, NDArray[np.bool_]]:
    """Return the rows that each remark on one predictor concerns."""
    odd = {NEWLY_MISSING: pd.isna(written)} if summary.recorded == 1 else {}
    if summary.kind == "flag":
        odd[OUTSIDE] = further_steps(values, summary)
        odd[UNSEEN] = unseen(values, summary) & ~odd[OUTSIDE]
    elif summary.shares:
        odd[UNSEEN] = unseen(values, summary)
    elif summary.kind == "number":
        is_code = is_extreme = np.zeros(len(values), dtype=bool)
        if summary.size is not None and (is_far := far(values, summary)).any():
            is_code = is_far & np.isin(values, CODES) & ~np.isin(values, summary.piles)
            is_extreme = extreme(values, summary)
        beyond = outside(values, summary) & ~np.isin(values, summary.piles) & ~is_code
        odd[EXTREME], odd[OUTSIDE] = beyond & is_extreme, beyond & ~is_extreme
        if summary.scale:
            odd[OFF_SCALE] = _between_steps(values, summary.scale) & ~beyond & ~is_code
        odd[IMPLAUSIBLE] = ~np.isnan(written) & (np.isnan(values) | is_code)
        odd[CONVERTED] = ~np.isnan(values) & (values != written)
    return odd


def _between_steps(values: NDArray[np.float64], scale: list[float]) -> NDArray[np.bool_]:
    """A step that few people had, as 7 in a count, is one all the same."""
    steps = ((values - scale[0]) / np.diff(scale).min()).round(6)
    return (steps % 1 > 0) & ~np.isin(values, scale)
