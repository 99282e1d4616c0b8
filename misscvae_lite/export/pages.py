"""The two pages of an export: the calculator, and the page for the output checker."""

import math
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from misscvae_lite.data import blanks
from misscvae_lite.data.profile import PEOPLE, Profile
from misscvae_lite.model import MissCVAE
from misscvae_lite.model.base import SurvivalEstimator

FILES = Path(__file__).with_name("files")
PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FILES), autoescape=True, undefined=jinja2.StrictUndefined
)
SMALL_GROUP = 50  # people; the output checker is shown each group that may be smaller
#: The values of a measurement that stand in columns.csv. Where it is a code, so may they be.
RANGES = {
    "declared range {} to {}": ["lowest", "highest"],
    "range in training {} to {}": ["trained_from", "trained_to"],
    "zeros aside, low {}, typical {} and high {}": ["low", "size", "high"],
}


def pages(
    model: SurvivalEstimator, about: dict[str, Any], tables: dict[str, pd.DataFrame]
) -> dict[str, str]:
    """Each page's text, by the name of its file."""
    counts = {name: table.select_dtypes("number").count().sum() for name, table in tables.items()}
    counts["about"] = sum(isinstance(value, int | float) for value in about.values())
    counts["about"] += sum(len(about[key].split()) for key in ("times", "codes", "usual_codes"))
    facts = {
        "about": about,
        "account": {
            key.partition(": ")[2]: text
            for key, text in about.items()
            if key.startswith("account: ")
        },
        "blanks": blanks,
        "tables": tables,
        "small_group": SMALL_GROUP,
        "small_groups": _small_groups(model),
        "has_weighted_shares": model.profile_.effective_people is not None,
        "values": _named_values(tables),
        "has_networks": isinstance(model, MissCVAE),
        "counts": pd.Series(counts).astype(int),
        "data": {name: _as_json(table) for name, table in tables.items()},
    }
    names = "calculator.html", "for_the_output_checker.html"
    return {page: PAGES.get_template(page).render(facts) + "\n" for page in names}


def _as_json(table: pd.DataFrame) -> dict[str, list[Any]]:
    rows = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    return {"columns": list(map(str, table.columns)), "rows": rows}


def _named_values(tables: dict[str, pd.DataFrame]) -> dict[str, list[str]]:
    """Each value of a column that stands in the tables: its labels and codes, and its range."""
    values: dict[str, list[str]] = {name: [] for name in tables["columns"]["column"]}
    for column, label, name in tables["labels"][["column", "label", "name"]].to_numpy():
        values[column].append(label if pd.isna(name) else f"{label} = {name}")
    for column in tables["columns"].to_dict("records"):
        is_listed = column["kind"] == "flag" or pd.notna(column["step"])
        for text, parts in RANGES.items():
            numbers = [f"{column[part]:.12g}" for part in parts if pd.notna(column[part])]
            if len(numbers) == len(parts) and ("lowest" in parts or not is_listed):
                values[column["column"]].append(text.format(*numbers))
    return {column: list(dict.fromkeys(own)) for column, own in values.items()}


def _small_groups(model: SurvivalEstimator) -> list[tuple[str, int]]:
    """Each group that may be small, and the fewest people that it can have."""
    threshold, groups = model.meaning_.small_cell_threshold, []
    for name, summary in model.profile_.predictors.items():
        recorded, levels = summary.recorded or 0, summary.shares or summary.values
        shares = {f"is {level}": recorded * share for level, share in levels.items()}
        if summary.zeros and not levels:  # such as a dose
            shares = {"is 0": recorded * summary.zeros, "is not 0": recorded * (1 - summary.zeros)}
        if 0 < recorded < 1:
            shares |= {"is recorded": recorded, "is missing": 1 - recorded}
        for group, share in shares.items():
            fewest = max(threshold, math.ceil(_fewest(share, model.profile_, threshold) - 1e-6))
            if fewest < SMALL_GROUP:
                groups.append((f"{name} {group}", fewest))
    return groups


def _fewest(share: float, profile: Profile, threshold: int) -> float:
    """A lower limit on the number of people who have this share of the cohort, or of its weight."""
    people = (profile.people or 0) - PEOPLE // 2  # as it is rounded to the nearest ten
    if profile.effective_people is None:
        return share * people
    # A few heavy people may hold much of the weight. Cauchy and Schwarz's inequality says how few.
    least_share = max(0, share - threshold / people)  # as it is rounded too
    return least_share**2 * 0.95 * profile.effective_people
