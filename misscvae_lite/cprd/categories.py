"""Smoking and ethnicity: one category from a patient's records up to the index."""

import re

import duckdb
import pandas as pd

from misscvae_lite.cprd.definitions import Categories, Smoking
from misscvae_lite.cprd.study import Study
from misscvae_lite.data.labels import match_labels
from misscvae_lite.data.names import suggest

# The usual names of categories, as their letters alone, so that "5. Not stated" is one.
USUAL = {
    "unknown": r"(ethnicity|ethnicgroup|smoking(status)?)?"
    r"(unknown|missing|refused|declined|unspecified|not(known|stated|recorded|given|specified))+",
    "never": r"(never|non)(smoker|smoked|smoking)?(tobacco)?",
    "former": r"(former|ex|past|previous)(smoker|smoking)?",
    "passive": r".*(passive|secondhand).*",
}
# Ties go to the commoner or later record and then by alphabet, never by the files' order.
ORDERS = {"ethnicity": "records DESC, latest DESC", "smoking": "latest DESC, records DESC"}


def categories(db: duckdb.DuckDBPyConnection, study: Study) -> tuple[pd.DataFrame, list[str]]:
    """Return the members' ethnicity and smoking, where the study asks for them, and notes."""
    columns, notes = {}, []
    for column, order in ORDERS.items():
        rule: Categories | None = getattr(study.predictors, column)
        if rule is None:
            continue
        place, where = study.names().index(rule.of), f"{study.file}: predictors.{column}"
        listed = db.sql(f"SELECT DISTINCT category FROM codes WHERE list = {place}").fetchall()
        levels = sorted(level for (level,) in listed if level is not None)
        unknown = _named(levels, "unknown", rule.unknown, where)
        levels = [level for level in levels if level not in unknown]
        smoked = []
        if isinstance(rule, Smoking):
            never = _named(levels, "never", rule.never, where)
            passive = _named(levels, "passive", None, where)
            smoked = [level for level in levels if level not in never + passive]
        chosen = db.sql(
            f"""
            SELECT person, first(category ORDER BY {order}, category) AS label,
                min(earliest) FILTER (list_contains($smoked::TEXT[], category))
                    < first(latest ORDER BY {order}) AS smoked_before
            FROM (SELECT person, category, count(*) AS records,
                      min(date) AS earliest, max(date) AS latest
                  FROM matched JOIN codes USING (key, list) JOIN members USING (person)
                  WHERE list = {place} AND fault = 0 AND date <= index_date
                    AND list_contains($levels::TEXT[], category)
                  GROUP BY ALL)
            GROUP BY person""",
            params={"smoked": smoked, "levels": levels},
        ).df()
        labels = chosen["label"].astype(object)
        if isinstance(rule, Smoking):
            usual = _named(levels, "former", None, where)
            given = [levels[i] for i in match_labels(pd.Series([rule.former]), levels) if i >= 0]
            former = [*given, *filter(None, [rule.former]), *usual, "former"][0]
            changed = labels.isin(never) & chosen["smoked_before"].astype("boolean").fillna(False)
            labels = labels.mask(changed, former)
            if changed.any():
                notes.append(f"A non-smoker with an earlier record of smoking is '{former}'.")
            elif not never and rule.never is None:
                notes.append(
                    "No category of smoking is known to mean 'never', so a non-smoker who smoked "
                    "earlier stays a non-smoker. Name it under predictors.smoking.never."
                )
        columns[column] = labels.set_axis(pd.Index(chosen["person"]))
    return pd.DataFrame(columns), notes


def _named(levels: list[str], kind: str, listed: list[str] | None, where: str) -> list[str]:
    """Return the levels of a kind: those that the study lists, or else those with a usual name."""
    if listed is None:
        letters = {level: re.sub(r"[^a-z]", "", level.casefold()) for level in levels}
        return [level for level in levels if re.fullmatch(USUAL[kind], letters[level])]
    places = match_labels(pd.Series(listed, dtype=object), levels)
    for name, place in zip(listed, places, strict=True):
        if place < 0:
            raise ValueError(f"{where}.{kind}: '{name}' is not a category. {suggest(name, levels)}")
    return [levels[place] for place in places]
