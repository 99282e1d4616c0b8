"""The table of characteristics, for everyone and for groups side by side."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import pandas as pd

from misscvae_lite.report.cells import BLANK, Cell
from misscvae_lite.report.disclosure import NOT_RECORDED, UNNAMED, Rules
from misscvae_lite.report.groups import common_causes, endings
from misscvae_lite.report.outputs import Row, Table
from misscvae_lite.report.pooling import cross_count, pool, pools
from misscvae_lite.report.workspace import Workspace

_NEITHER = "\0neither"  # the people in none of a division's groups, who are a remainder
Cells = dict[str, Cell]


class Division:
    """Groups that share nobody, each a column of the table. One that is too small is withheld."""

    def __init__(self, groups: Mapping[str, pd.Series], rules: Rules) -> None:
        self.groups, self.rules = groups, rules
        sides = pd.Series(_NEITHER, next(iter(groups.values())).index, dtype=object)
        for name, members in groups.items():
            sides[members] = name
        self.sides = pool(sides.astype(pd.CategoricalDtype([*groups, _NEITHER])), rules.least)

    def cells(self, make: Callable[[pd.Series], Cell], withheld: bool = False) -> Cells:
        """Make each column's cell from its members."""
        found = {name: make(members) for name, members in self.groups.items()}
        shown = set() if withheld else set(self.sides.cat.categories)
        return {name: x if name in shown else self.rules.withhold(x) for name, x in found.items()}

    def shares(self, levels: pd.Series) -> dict[str, Cells]:
        """Each level's count in each column, unless it is small or would give away one that is."""

        def share(level: str, members: pd.Series) -> Cell:
            return self.rules.share(_marks(levels, level, members.index)[members])

        sides = self.sides.reindex(levels.index)
        alone = [own[0] for own in pools(levels, self.rules.least, sides) if len(own) == 1]
        small = cross_count(levels, sides).lt(self.rules.least).any(axis=1)
        return {
            level: self.cells(partial(share, level), level not in alone or bool(small.get(level)))
            for level in levels.cat.categories
        }


def _marks(levels: pd.Series, level: str, people: pd.Index) -> pd.Series:
    """Who among some people has a level. Not all of them need have any."""
    return (levels == level).reindex(people, fill_value=False)


def divisions(by: Mapping[str, Any], index: pd.Index, rules: Rules) -> list[Division]:
    """One division for groups that share nobody, and otherwise one for each group."""
    groups = {
        name: pd.Series(members, index).eq(True).fillna(False) for name, members in by.items()
    }
    groups = {str(name): members.astype(bool) for name, members in groups.items()}
    if groups and pd.DataFrame(groups).sum(axis=1).max() <= 1:
        return [Division(groups, rules)]
    return [Division({name: members}, rules) for name, members in groups.items()]


def by_level(
    levels: pd.Series, people: pd.Index, rules: Rules, shown: list[Division], blank: list[Division]
) -> Iterator[tuple[str, Cells]]:
    """A row for each level, out of `people`. In `blank` divisions it is all or none by design."""
    shares = [division.shares(levels) for division in shown]
    for level in levels.cat.categories:
        row = {"All": rules.share(_marks(levels, level, people))}
        for found in [
            *(share[level] for share in shares),
            *(dict.fromkeys(d.groups, BLANK) for d in blank),
        ]:
            row |= found
        yield level, row


def _yes_or_no(
    label: str, yes: pd.Series, rules: Rules, shown: list[Division]
) -> tuple[str, Cells]:
    """One row for a fact that is true of some people. The rest are not listed."""
    levels = pd.Series(
        pd.Categorical.from_codes((~yes).astype(int), pd.Index(["yes", "no"])), yes.index
    )
    _, row = next(by_level(levels, yes.index, rules, shown, []))
    if min(yes.sum(), (~yes).sum()) < rules.least:  # zero too must look like any small count
        row = {name: rules.withhold(cell) for name, cell in row.items()} | {"All": row["All"]}
    return label, row


def quartiles(values: pd.Series, rules: Rules, shown: list[Division]) -> Cells:
    """The median and quartiles for everyone, and in each column."""
    row = {"All": rules.quartiles(values)}
    for division in shown:
        row |= division.cells(lambda members: rules.quartiles(values[members]))
    return row


def _is_flag(numbers: pd.Series) -> bool:
    return not numbers.hasnans and bool(((numbers == 0) | (numbers == 1)).all())


def describe_column(
    values: pd.Series, rules: Rules, shown: list[Division], blank: list[Division]
) -> Iterator[tuple[str, Cells]]:
    """The rows that describe one column: each with its level, if any, and its cells."""
    is_flag = pd.api.types.is_numeric_dtype(values) and _is_flag(values)
    if is_flag:
        yes = rules.level_names(pd.Series([1], name=values.name))[1]
        yield _yes_or_no(yes, values == 1, rules, shown)
    elif rules.is_measured(values):
        yield "", quartiles(values, rules, [*shown, *blank])
        if values.hasnans:
            yield _yes_or_no(NOT_RECORDED, values.isna(), rules, shown)
    elif list((levels := rules.categories(values)).cat.categories) == [UNNAMED]:
        yield levels.cat.categories[0], {}
    else:
        yield from by_level(levels, values.index, rules, shown, blank)


def table_one(study: Workspace, by: Mapping[str, Any] | None = None) -> Table:
    """Describe everyone, and each group in `by`: names with a True/False column each.

    The default groups are the outcomes and, if there is one, the two sides of the regional shift.
    """
    cohort, rules, shift = study.cohort, study.rules, study.settings.get("shift")
    table, had = cohort.table, cohort.y["event"] == 1
    outcomes, places, own = [], [], divisions(by or {}, table.index, rules)
    if by is None:
        outcomes = divisions(
            {"With the outcome": had, "Without the outcome": ~had}, table.index, rules
        )
        if shift:
            regions = {"Training region": shift.trained, "Test region": shift.tested}
            places = divisions(regions, table.index, rules)
    every = [*outcomes, *places, *own]
    sizes = {"All": rules.count(len(table))}
    for division in every:
        sizes |= division.cells(lambda members: rules.count(members.sum()))
    unit, factor = study.shown_time
    duration = cohort.y["duration"] * factor
    ((_, outcome),) = describe_column(had, rules, places + own, [])
    others = by_level(endings(cohort, rules), table.index, rules, places + own, outcomes)
    found = [
        ("People", [("", sizes)]),
        (f"Follow-up ({unit})", [("", quartiles(duration, rules, every))]),
        ("Follow-up ends in", [(common_causes(cohort, rules)[1], outcome), *others]),
    ]
    for name in cohort.predictors:
        found.append((cohort.known.title(name), [*describe_column(table[name], rules, every, [])]))
    if cohort.region and cohort.region not in cohort.predictors:
        found.append(
            ("Region", [*describe_column(table[cohort.region], rules, outcomes + own, places)])
        )
    rows: list[Row] = [
        {"Characteristic": label, "Level": level, **{name: row.get(name, BLANK) for name in sizes}}
        for label, levels in found
        for level, row in levels
    ]
    caption = "Count (percentage of the column), or median [lower and upper quartile]."
    if rules.threshold:
        caption += (
            f" A level of under {rules.least} people, if there was one, is counted with its "
            "neighbour or with the commonest. So the last step of a scale may mean that or more."
        )
    if NOT_RECORDED in {row["Level"] for row in rows}:
        caption += " A median is of those for whom the value was recorded."
    unnamed = [
        cohort.known.title(name)
        for name in cohort.predictors
        if not (rules.is_measured(table[name]) or rules.may_print(table[name]))
    ]
    if unnamed:
        caption += (
            f" The release withholds the labels of {', '.join(unnamed)}, since the "
            "study file does not list them under analysis.print_labels."
        )
    return Table("characteristics", "Characteristics", caption, rows)
