"""What an id is: a column that tells patients, rows or practices apart, and predicts nothing."""

import re

import pandas as pd

from misscvae_lite.refusals import Refusal

MAX_LEVELS = 500
_WHO = "pat|patient|person|participant|subj|usubj|subject|record|row|case|study|prac|practice|nhs"
_ID_NAME = re.compile(
    rf"(.*[\W_])?id|id[\W_].*|(.*[\W_])?({_WHO})[\W_]?(id|no|num|number|code|names?)"
    r"|row|index|unnamed\W*\d+|mrn|seqn|eid|(gp[\W_]?)?prac(tice)?",
    re.IGNORECASE,
)
_PLACE_NAME = re.compile(r"(site|centre|center|clinic|gp)[\W_]?(id|no|code)?", re.IGNORECASE)


def _holds_ids(column: pd.Series) -> bool:
    """Whether a column holds free text, or whole numbers that were dealt out and not measured.

    Ranks, costs and counts seldom repeat either. But they do not number the rows, come in order,
    or all have the same seven or more digits.
    """
    recorded = column.dropna()
    if not pd.api.types.is_numeric_dtype(column):
        distinct = recorded.nunique()
        most = min(MAX_LEVELS, max(50, len(recorded) // 2))
        return distinct > most or distinct == len(column) >= 10
    if (recorded.to_numpy()[:1000] % 1).any() or "rank" in str(column.name).lower():
        return False
    distinct, low, high = recorded.nunique(), recorded.min(), recorded.max()
    counts_rows = distinct == len(column) >= 10 and high - low < distinct
    dealt_out = recorded.is_monotonic_increasing or low >= max(1e6, high / 10) or high >= 1e11
    return bool(counts_rows or (dealt_out and distinct >= max(100, 0.99 * len(recorded))))


def is_named_as_id(name: str) -> bool:
    """Whether a name is that of an id, whether of a person, a row or a group."""
    return bool(_ID_NAME.fullmatch(name))


def refuse_id_name(column: pd.Series) -> None:
    """Stop on a predictor that is named as an id or a practice code is. A yes or no is none."""
    name = str(column.name)
    numbered_place = _PLACE_NAME.fullmatch(name) and pd.api.types.is_numeric_dtype(column)
    if (is_named_as_id(name) or numbered_place) and column.nunique() > 2:
        raise Refusal(
            lambda say: (
                f"Column {name!r} looks like an id or a practice code, which predicts "
                f"nothing elsewhere. If it is the id, {say.id}. Otherwise {say.drop} or, if it is "
                f"meant to be a predictor, {say.categorical}."
            )
        )


def refuse_id_values(column: pd.Series) -> None:
    """Stop on a predictor that is an id by its values."""
    if _holds_ids(column):
        raise Refusal(
            lambda say: (
                f"Column {column.name!r} looks like an id, a row number or free text: its "
                f"values seldom repeat. If it is the patient's identifier, {say.id}. Otherwise "
                f"{say.drop} or, if it really is a quantity, {say.vouch}."
            )
        )
