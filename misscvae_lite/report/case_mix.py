"""A validation cohort beside the cohort in which the saved model was developed."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from misscvae_lite.data.kinds import FEW_VALUES
from misscvae_lite.data.labels import to_labels
from misscvae_lite.data.profile import Summary
from misscvae_lite.report.cells import BLANK, Cell
from misscvae_lite.report.disclosure import NOT_RECORDED, RARE, Rules, mean_and_sd
from misscvae_lite.report.outputs import Row, Table
from misscvae_lite.report.printable import has_more_values
from misscvae_lite.report.workspace import Workspace


def _levels(values: pd.Series, rules: Rules) -> dict[str, Cell]:
    """A column with few values is described level by level."""
    levels = rules.categories(values)
    return {level: rules.share(levels == level) for level in levels.cat.categories}


def _here(values: pd.Series, rules: Rules) -> dict[str, Cell]:
    if not (rules.is_measured(values) and has_more_values(values, FEW_VALUES)):
        return _levels(values, rules)
    found = {"Mean (SD)": rules.mean(values)}
    return found | {NOT_RECORDED: rules.share(values.isna())}


def _then(summary: Summary, people: int, name: str, rules: Rules) -> dict[str, Cell]:
    """The same from a model's profile, which has its number of people to the nearest ten."""
    recorded, shares = round((summary.recorded or 0) * people), summary.shares or summary.values
    if shares:
        counts = {level: round(share * recorded) for level, share in shares.items()}
        counts |= {RARE: recorded - sum(counts.values())} if summary.others else {}
        sizes = np.clip([*counts.values(), people - recorded], 0, None)
        codes = np.repeat([*range(len(counts)), -1], sizes)
        labels = pd.Categorical.from_codes(codes, pd.Index(list(counts), dtype=object))
        return _levels(pd.Series(labels, name=name), rules)
    found = {}
    if summary.mean is not None and summary.sd is not None:
        found["Mean (SD)"] = mean_and_sd(summary.mean, summary.sd)
    return found | {NOT_RECORDED: rules.share(people - recorded, people)}


def _uncollected(summary: Summary, people: int | None, rules: Rules) -> Iterator[Row]:
    """The rows of a predictor that nobody here has, and whose blanks are taken as unknown."""
    if summary.mean is not None and summary.sd is not None:
        then = mean_and_sd(summary.mean, summary.sd)
        yield {"Level": "Mean (SD)", "Development": then, "Here": BLANK}
    blanks = round((1 - (summary.recorded or 0)) * (people or 0))
    then = rules.share(blanks, people) if people else BLANK
    yield {"Level": NOT_RECORDED, "Development": then, "Here": Cell("Never collected")}


def _percent_alone(cell: str | Cell) -> str | Cell:
    """A count that was worked out from a weighted percentage is not a number of people."""
    if isinstance(cell, Cell) and cell.text.endswith("%)"):
        return Cell(cell.text.partition("(")[2].removesuffix(")"), cell.value)
    return cell


def case_mix(study: Workspace) -> Table:
    """Each predictor in development and here. It has no rows unless a saved model is validated."""
    if study.validated is None:
        return Table("case_mix", "Case mix", "", [])
    rules, table, profile = study.rules, study.cohort.table, study.validated.profile_
    unweighted = replace(rules, weights=None)  # for the development cohort's figures
    before = rules.count(profile.people) if profile.people else BLANK
    rows: list[Row] = [
        {"Predictor": "People", "Level": "", "Development": before, "Here": rules.count(len(table))}
    ]
    for name, trained in profile.predictors.items():
        label = study.cohort.known.title(name)
        if name in study.unknown and table[name].isna().all():
            rows += [
                {"Predictor": label, **x} for x in _uncollected(trained, profile.people, unweighted)
            ]
            continue
        values = (
            table[name] if rules.is_measured(table[name]) else to_labels(table[name], warn=False)
        )
        now, then = _here(values, rules), {}
        # Without their labels, the levels of the two cohorts could not be matched.
        if profile.people and ("Mean (SD)" in now or rules.may_print(values)):
            then = _then(trained, profile.people, name, unweighted)
        if "Mean (SD)" not in now:
            then.pop("Mean (SD)", None)
        if not {"No", "Yes"} >= (now | then).keys() - {NOT_RECORDED}:  # one side has a third value
            digits = {"No": "0", "Yes": "1"} if trained.kind != "category" else {}
            now, then = ({digits.get(x, x): cell for x, cell in own.items()} for own in (now, then))
        for level in now | then:
            cells = {"Development": then.get(level, BLANK), "Here": now.get(level, BLANK)}
            if level != NOT_RECORDED or any(cell.value > 0 for cell in cells.values()):
                rows.append({"Predictor": label, "Level": level, **cells})
    caption = (
        "Mean (SD), or count (percentage). The development figures are those that the saved model "
        "stores, which are good to about ten people, and are blank where it has none. Each "
        "cohort's small groups were pooled by themselves, so rare levels may not line up."
    )
    if study.validated.meaning_.weight:
        rows = [{**row, "Development": _percent_alone(row["Development"])} for row in rows]
        caption += " Development was weighted, and its model stores percentages but no counts."
    return Table("case_mix", "Case mix and missing values, beside development", caption, rows)
