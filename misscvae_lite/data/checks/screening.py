"""Before a prediction: can these data mean what they meant in training?

A fault in a whole column stops the prediction. A fault in a few rows marks those rows. Patients
who are only sicker or older than those in training are neither.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.data.blanks import Blanks
from misscvae_lite.data.checks.alarms import (
    LIMITS,
    extreme,
    far,
    further_steps,
    is_yes_or_blank,
    outside,
    refuse_changes,
    unseen,
)
from misscvae_lite.data.checks.headings import refuse_misspelling
from misscvae_lite.data.checks.missing_codes import USUAL_CODES
from misscvae_lite.data.derivation import Derivation
from misscvae_lite.data.kinds import as_numbers
from misscvae_lite.data.labels import NO, Cells, as_categorical, match_labels
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import plain
from misscvae_lite.data.profile import Profile, Summary
from misscvae_lite.refusals import Refusal

NEWLY_MISSING = "is missing, which it seldom or never was in training"
ODD_BLANK = "is missing, which it seldom or never was in such a record, so it counts as unknown"
UNSEEN = "has a value that was rare or unseen in training, which is not used"
OUTSIDE = "is outside its range in training"
EXTREME = "is far outside its range in training"
OFF_SCALE = "lies between the steps of its scale"
IMPLAUSIBLE = "is implausible, and taken as missing"
CONVERTED = "is implausible, and converted from another unit"
CONTRADICTS = "contradicts its inputs, and is worked out from them"
ODD_BLANKS = "A blank that such a record seldom or never had in training counts as unknown:"
NOTHING_KNOWN = "No predictor is known, so this is only an average risk."
#: Codes that are no value, where they lie far from the rest.
CODES = USUAL_CODES[(USUAL_CODES < 0) | (LIMITS.sure_code <= USUAL_CODES)]


@dataclass(frozen=True)
class Screened:
    """The cleaned predictors, what was remarked on with the rows it concerns, and who is out."""

    columns: dict[str, Cells]  # floats or categoricals, with NaN where missing
    remarks: dict[tuple[str, str], NDArray[np.bool_]]  # by column, and what is said of it
    exclusions: NDArray[np.object_]
    unknown: dict[str, NDArray[np.bool_]]  # the blanks that do not mean "not recorded"

    @cached_property
    def eligible(self) -> NDArray[np.bool_]:
        return self.exclusions == ""

    def alarms(self) -> dict[str, int]:
        """How many rows each remark, and each reason for giving no risk, concerns.

        A few odd blanks, or values just outside the range, are left out: any large table has some.
        """
        counts = {
            f"Column {name!r} {what}.": int(rows.sum())
            for (name, what), rows in self.remarks.items()
            if what not in (OUTSIDE, ODD_BLANK) or rows.mean() >= LIMITS.part
        }
        return counts | Counter(self.exclusions[~self.eligible])

    def notes(self) -> list[str]:
        """One line of text for each row, which is empty where there is nothing to say."""
        notes, odd = self.exclusions.copy(), np.full(len(self.exclusions), "", dtype=object)
        for (name, what), rows in self.remarks.items():
            if what == ODD_BLANK:  # a row may have twenty, so they share a sentence
                odd[rows] = _extended(odd[rows], f", {name!r}")
            else:
                notes[rows] = _extended(notes[rows], f"Column {name!r} {what}. ")
        if len(with_odd := np.flatnonzero(odd)):
            pairs = list(zip(notes[with_odd], odd[with_odd], strict=True))
            joined = {(note, own): f"{note}{ODD_BLANKS}{own[1:]}. " for note, own in set(pairs)}
            notes[with_odd] = np.array([joined[pair] for pair in pairs], dtype=object)
        if self.unknown.keys() == self.columns.keys():
            is_empty = np.logical_and.reduce([*self.unknown.values(), self.eligible])
            notes[is_empty] = _extended(notes[is_empty], NOTHING_KNOWN)
        stripped = {note: note.rstrip() for note in set(notes)}
        return [stripped[note] for note in notes]


def _extended(notes: NDArray[np.object_], text: str) -> NDArray[np.object_]:
    """Add text to each note. Rows with the same note share one string, since there may be many."""
    positions, distinct = pd.factorize(notes)
    return np.array([note + text for note in distinct], dtype=object)[positions]


def screen(
    X: pd.DataFrame,
    profile: Profile,
    meaning: Meaning,
    trusted: Collection[str] = (),
    checks: bool = True,
    blanks: Blanks | None = None,
) -> Screened:
    """Clean the predictors as they were in training, and stop where one has changed its meaning.

    Without `checks` they are only cleaned. A `trusted` one is also not overruled by its formula.
    Without `blanks`, none is unknown.
    """
    derivation = Derivation(meaning, profile) if meaning.formulas else None
    summaries = derivation.columns if derivation else profile.predictors
    named = blanks.named if blanks else frozenset()
    _refuse_absent(X.columns, profile, derivation, blanks)
    if named:
        refuse_misspelling(X.columns, profile, meaning, named)
    exclusions = meaning.exclusions(X, trusted)
    eligible = exclusions == ""
    columns: dict[str, Any] = {}
    unknown: dict[str, NDArray[np.bool_]] = {}
    remarks = {
        (name, f"is absent, and the model is only for people with {meaning.whom(name)}"): eligible
        for name in meaning.eligible
        if meaning.column(name, X) is None and name not in trusted
    }
    for name, summary in summaries.items():
        given = meaning.without_codes(X[name]) if name in X else pd.Series(np.nan, X.index)
        is_number = is_numeric(name, summary, meaning)
        written: Any = as_numbers(given, name) if is_number else as_categorical(given)
        in_doubt = np.zeros(len(X), dtype=bool)
        if derivation and name in meaning.formulas:
            in_doubt |= name in named and not derivation.can_give(name, X.columns)
            for read in unknown.keys() & derivation.reads[name]:
                in_doubt |= unknown[read]
            if not (name in trusted and name in X):
                written, contradicts = derivation.reconcile(name, written, columns, in_doubt)
                if (rows := contradicts & eligible).any():
                    remarks[name, CONTRADICTS] = rows
        values = columns[name] = meaning.within_range(name, written)
        may_be_unknown = name in named or in_doubt.any()
        if (
            checks
            and name not in trusted
            and not (may_be_unknown and pd.isna(written[eligible]).all())
        ):
            # People whom the model is not for, such as children, may differ in any way.
            checked = eligible | _in_another_unit_of_age(name, written, meaning)
            unit = meaning.units.get(name)
            whom = slice(None) if checked.all() else checked
            refuse_changes(name, written[whom], values[whom], summary, unit)
            for what, rows in _odd_rows(written, values, summary, blanks is None).items():
                if (rows := rows & eligible).any():
                    remarks[name, what] = rows
                    if what == (UNSEEN if summary.kind == "flag" else IMPLAUSIBLE):
                        columns[name] = np.where(rows, np.nan, values)
        if may_be_unknown:
            unknown[name] = pd.isna(columns[name]) & (in_doubt | (name in named))
    if blanks:
        for name, rows in _odd_blanks(columns, unknown, blanks, derivation).items():
            unknown[name] = unknown.get(name, False) | rows
            if checks and name not in trusted and (rows & eligible).any():
                remarks[name, ODD_BLANK] = rows & eligible
    columns = {name: columns[name] for name in profile.predictors}
    unknown = {name: rows for name, rows in unknown.items() if name in columns}
    return Screened(columns, remarks, exclusions, unknown)


def _refuse_absent(
    given: pd.Index, profile: Profile, derivation: Derivation | None, blanks: Blanks | None
) -> None:
    """Stop on a predictor that is not given, cannot be worked out, and is not named as unknown."""
    present = given.union(list(blanks.named), sort=False) if blanks and blanks.named else given
    absent = [name for name in profile.predictors if name not in present]
    absent = [name for name in absent if not (derivation and derivation.can_give(name, present))]
    if absent:
        raise Refusal(
            lambda say: (
                f"The model needs columns that are absent: {', '.join(map(repr, absent))}. "
                "Add them under these names, empty where nothing was measured."
                + (f" If they were never collected, {say.unknown}." if blanks else "")
            )
        )


def _odd_blanks(
    columns: dict[str, Cells],
    declared: dict[str, NDArray[np.bool_]],
    blanks: Blanks,
    derivation: Derivation | None,
) -> dict[str, NDArray[np.bool_]]:
    """The blanks that are unknown though nobody said so, and those of formulas that read them."""
    is_blank = {name: pd.isna(values) for name, values in columns.items()}
    odd = blanks.odd(is_blank)
    for name, reads in derivation.reads.items() if derivation else []:
        for read in odd.keys() & reads:
            odd[name] = odd.get(name, False) | (odd[read] & is_blank[name])
    odd = {name: rows & ~declared[name] if name in declared else rows for name, rows in odd.items()}
    return {name: rows for name, rows in odd.items() if rows.any()}


def is_numeric(name: str, summary: Summary, meaning: Meaning) -> bool:
    """Whether a column is read as numbers, and not as labels."""
    return summary.kind in ("number", "flag") or name in meaning.ranges or name in meaning.formulas


def _in_another_unit_of_age(name: str, written: NDArray, meaning: Meaning) -> bool:
    """Ages in months would make everyone ineligible, which is the column's fault, not theirs."""
    is_limited_age = plain(name) == "age" and name in meaning.eligible and written.dtype.kind == "f"
    oldest = LIMITS.oldest
    return is_limited_age and bool((written > oldest).sum() > (written <= oldest).sum())


def _odd_rows(
    written: NDArray, values: NDArray, summary: Summary, fills_in: bool
) -> dict[str, NDArray[np.bool_]]:
    """Return the rows that each remark on one predictor concerns.

    A model that cannot average over an unknown value `fills_in` one that is newly missing.
    """
    odd = {NEWLY_MISSING: pd.isna(written)} if fills_in and summary.recorded == 1 else {}
    if summary.kind == "flag":
        odd[OUTSIDE] = further_steps(values, summary)
        odd[UNSEEN] = unseen(values, summary) & ~odd[OUTSIDE]
    elif summary.shares:
        odd[UNSEEN] = unseen(values, summary)
        if is_yes_or_blank(summary):
            odd[UNSEEN] &= match_labels(values, list(NO)) < 0
    elif summary.kind == "number":
        is_code = is_extreme = np.zeros(len(values), dtype=bool)
        if summary.size is not None and (is_far := far(values, summary)).any():
            is_code = is_far & np.isin(values, CODES) & ~np.isin(values, summary.piles)
            is_extreme = extreme(values, summary)
        beyond = outside(values, summary) & ~is_code
        if summary.piles:
            beyond &= ~np.isin(values, summary.piles)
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
