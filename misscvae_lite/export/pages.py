"""The two pages of an export: the calculator, and the page for the output checker."""

from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from misscvae_lite.model import MissCVAE
from misscvae_lite.model.base import SurvivalEstimator

FILES = Path(__file__).with_name("files")
PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(FILES), autoescape=True, undefined=jinja2.StrictUndefined
)
SMALL_GROUP = 50  # people; the output checker is shown each group that may be smaller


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
        "tables": tables,
        "small_groups": _small_groups(model),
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
    """Each column's values that the tables name, such as "1 = White"."""
    values: dict[str, list[str]] = {name: [] for name in tables["columns"]["column"]}
    for column, label, name in tables["labels"][["column", "label", "name"]].to_numpy():
        values[column].append(label if pd.isna(name) else f"{label} = {name}")
    return {column: list(dict.fromkeys(own)) for column, own in values.items()}


def _small_groups(model: SurvivalEstimator) -> list[tuple[str, str]]:
    """Each small group that has a coefficient of its own, and its size by the rounded shares."""
    groups = []
    for column in model.columns_.columns:
        name, summary = column.name, model.profile_.predictors[column.name]
        recorded, levels = summary.recorded or 0, summary.shares
        if column.steps and isinstance(model, MissCVAE):
            levels = summary.values
        shares = {f"is {level}": recorded * share for level, share in levels.items()}
        if column.has_gaps:
            shares |= {"is recorded": recorded, "is missing": 1 - recorded}
        for group, share in shares.items():
            if (people := round(share * (model.profile_.people or 0), -1)) < SMALL_GROUP:
                groups.append(
                    (
                        f"{name} {group}",
                        f"about {people:.0f}" if people > 10 else "about 10, or fewer",
                    )
                )
    return groups
