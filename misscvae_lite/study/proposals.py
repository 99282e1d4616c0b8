"""Guesses about a table, which decide nothing until they stand in the study file.

`misscvae new` writes them there, where the user sees them and can change them.
"""

import json
from contextlib import suppress

import pandas as pd

from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.cprd.study import Study
from misscvae_lite.data.checks.sampling import evident_weights
from misscvae_lite.data.kinds import FEW_VALUES
from misscvae_lite.data.names import plain, words_of
from misscvae_lite.data.outcomes import DAYS
from misscvae_lite.data.reading.frames import side_by_side
from misscvae_lite.data.reading.table_file import TableFile

_NUMBERS = "one two three four five six seven eight nine ten twelve twenty thirty ninety".split()
_BIRTH = {"birth", "birthdate", "birthyear", "born", "dob", "yob"}
# What epidemiologists tabulate. A column that is named for none of these may name a person.
_DESCRIBING = """sex gender age ethnicity ethnic race smoking smoker smoke deprivation imd townsend
    stage grade severity education alcohol n num count prior previous""".split()
_NAMING = """practice pracid prac site centre center hospital clinic ward trust doctor gp consultant
    surgeon clinician provider nurse physician operator postcode zip zipcode lsoa area""".split()


def may_name_someone(name: object) -> bool:
    """Whether a column is named for a person or a place, as `operating_surgeon` is."""
    return not set(words_of(name)).isdisjoint(_NAMING)


def time_unit(duration: str) -> str | None:
    """Propose the unit that a column is named for, as `days` or `os_months` is."""
    words = words_of(duration)
    units = {word.removesuffix("s") + "s" for word in words} & set(DAYS)
    # In `os_5_years` or `five_year_followup` the unit is a horizon's, and the column may hold days.
    counted = any(word.isdigit() or word in _NUMBERS for word in words[:-1])
    return units.pop() if len(units) == 1 and not counted else None


def readable_columns(data: Table) -> pd.DataFrame:
    """Return a table's columns, dropped ones too. Any with a fault is left for the run to name."""
    columns = {}
    with suppress(ValueError):
        named = [data.duration, data.event, *data.drop, *filter(None, [data.id])]
        file = TableFile(data.path, named, lambda name: True, data.sheet)
        for name in file.each(file.columns):
            with suppress(ValueError):
                if not file.holds_objects(name):
                    columns[name] = file.inferred(name)
    return side_by_side(columns)


def is_calendar(values: pd.Series) -> bool:
    """Whether a column holds dates or years."""
    if pd.api.types.is_numeric_dtype(values):
        return values.count() > 0 and bool(values.dropna().between(1800, 2200).all())
    return values.count() > 0 and pd.api.types.is_datetime64_any_dtype(values)


def entry(table: pd.DataFrame, data: Table) -> str | None:
    """Propose the time of entry, among the dates and the dropped years.

    Later entrants are followed for less long. A date of death or of last contact goes the other
    way, and must not be taken, since it tells when follow-up ended.
    """
    if data.duration not in table or table[data.duration].nunique() < 2:
        return None
    trends = {}
    for name, values in table.items():
        unused = name in data.drop or pd.api.types.is_datetime64_any_dtype(values)
        if not (unused and is_calendar(values) and _BIRTH.isdisjoint(words_of(name))):
            continue
        if values.notna().mean() >= 0.95 and values.nunique() > 1:
            trends[str(name)] = values.rank().corr(table[data.duration].rank())
    falling = [name for name, trend in trends.items() if trend < -0.1 or name == "index_date"]
    return min(falling, key=trends.__getitem__, default=None)


def _is_short_scale(values: pd.Series) -> bool:
    """Whether a column is more than a yes or no, and holds only small numbers, as a score does."""
    return pd.api.types.is_numeric_dtype(values) and values.nunique() > 2 and values.max() < 100


def labels(table: pd.DataFrame, data: Table) -> list[str]:
    """Propose the predictors whose labels may be released: stage, but not a surgeon's code."""
    roles = set(
        map(plain, [data.duration, data.event, data.id, data.practice, data.weight, *data.drop])
    )
    return [
        str(name)
        for name, values in table.items()
        if plain(name) not in roles
        and values.head(10_000).nunique() <= FEW_VALUES  # which spares counting a quantity's
        and values.nunique() <= FEW_VALUES
        and (_is_short_scale(values) or not set(words_of(name)).isdisjoint(_DESCRIBING))
        and not may_name_someone(name)
    ]


def weight(table: pd.DataFrame, data: Table) -> str | None:
    """Propose the column of sampling weights, if just one that is not dropped seems to be that."""
    roles = set(map(plain, [data.duration, data.event, data.id, *data.drop]))
    others = table[[name for name in table if plain(name) not in roles]]
    found = evident_weights(others, table.get(data.event))
    return found[0] if len(found) == 1 else None


def declarations(table: pd.DataFrame, data: Table) -> dict[str, str]:
    """Return the keys that `analysis:` should declare for a table, each with its line of YAML."""
    proposed = {
        "calendar_time": (entry(table, data) or "none", "the date or year of entry, or none"),
        "print_labels": (labels(table, data), "columns whose labels may be released"),
    }
    return {
        key: f"{key}: {json.dumps(value, ensure_ascii=False)}  # proposed, so check it: {meaning}"
        for key, (value, meaning) in proposed.items()
    }


def ask_for_entry(study: Study) -> None:
    """Stop if a table seems to hold the time of entry, and the study does not say whether it is."""
    data = study.data
    if isinstance(data, Table) and (column := entry(readable_columns(data), data)):
        raise ValueError(
            f"'{column}' may be the time of entry, on which the weights for censoring depend. "
            f"Under `analysis:`, add `calendar_time: {column}`, or another column, or `none`."
        )
