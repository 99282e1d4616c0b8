"""What an id is: a column that tells patients, rows or practices apart, and predicts nothing."""

import re
from pathlib import Path

import pandas as pd

from misscvae_lite.data.remedies import Remedies
from misscvae_lite.data.values import refuse

MAX_LEVELS = 500
_WHO = "pat|patient|person|participant|subj|usubj|subject|record|row|case|study|prac|practice|nhs"
_ID_NAME = re.compile(
    rf"(.*[\W_])?id|id[\W_].*|(.*[\W_])?({_WHO})[\W_]?(id|no|num|number|code|names?)"
    r"|row|index|unnamed\W*\d+|mrn|seqn|eid|(gp[\W_]?)?prac(tice)?",
    re.IGNORECASE,
)
_PLACE_NAME = re.compile(r"(site|centre|center|clinic|gp)[\W_]?(id|no|code)?", re.IGNORECASE)


def is_named_as_id(column: pd.Series) -> bool:
    """Whether a column's name says that it holds ids. A yes or no is none, whatever its name."""
    name = str(column.name)
    numbered_place = _PLACE_NAME.fullmatch(name) and pd.api.types.is_numeric_dtype(column)
    return bool(_ID_NAME.fullmatch(name) or numbered_place) and column.nunique() > 2


def _holds_ids(column: pd.Series) -> bool:
    """Whether a column holds row numbers, whole numbers that hardly repeat, or free text."""
    recorded = column.dropna()
    if pd.api.types.is_numeric_dtype(column):
        if (recorded.head(1000).astype(float) % 1 != 0).any():
            return False
        distinct = recorded.nunique()
        counts_rows = distinct == len(column) >= 10 and recorded.max() - recorded.min() < distinct
        return counts_rows or distinct >= max(100, 0.99 * len(recorded))
    distinct = recorded.nunique()
    return distinct > min(MAX_LEVELS, max(50, len(recorded) // 2)) or distinct == len(column) >= 10


def refuse_id_name(column: pd.Series, remedies: Remedies) -> None:
    """Stop on a predictor that is named as an id or a practice code is."""
    if is_named_as_id(column):
        raise ValueError(
            f"Column {column.name!r} looks like an id or a practice code, which predicts nothing "
            f"elsewhere. If it is the id, {remedies.id}. Otherwise {remedies.drop} or, if it is "
            f"meant to be a predictor, {remedies.categorical}."
        )


def refuse_id(column: pd.Series, remedies: Remedies) -> None:
    """Stop on a predictor that is an id by its name, unless it is categorical, or by its values."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        refuse_id_name(column, remedies)
    if _holds_ids(column):
        raise ValueError(
            f"Column {column.name!r} looks like an id, a row number or free text: its values "
            f"seldom repeat. If it is the patient's identifier, {remedies.id}. Otherwise "
            f"{remedies.drop} or, if it really is a quantity, {remedies.vouch}."
        )


def check_one_row_each(ids: pd.Series, path: Path) -> None:
    """Stop where an id is blank or repeated. `ids` is indexed by the lines of its file."""
    for line in ids.index[ids.isna()]:
        raise ValueError(
            f"{path}, line {line}, column '{ids.name}' is blank. Give every patient an id."
        )
    refuse(ids, ids.duplicated(), path, "repeats an id. Keep one row per patient.")
