"""What a template works with: the study's cohort and plan, its rules, and the way out."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from misscvae_lite.baselines import NAMES, method_name
from misscvae_lite.data import DAYS
from misscvae_lite.data.names import find_column
from misscvae_lite.export import export_model
from misscvae_lite.export.record_tables import columns_of
from misscvae_lite.files import atomic_path
from misscvae_lite.refusals import in_file
from misscvae_lite.report.cells import HIDDEN, Cell
from misscvae_lite.report.cuts import risk_ranges
from misscvae_lite.report.disclosure import Rules
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.gate import Gate
from misscvae_lite.report.groups import bands, choose_subgroups
from misscvae_lite.report.outputs import Finding, Row, Table
from misscvae_lite.report.overlaps import Overlaps
from misscvae_lite.report.pooling import pool
from misscvae_lite.study.cohorts import printable
from misscvae_lite.study.design import Design
from misscvae_lite.study.later import AT_THE_INDEX
from misscvae_lite.study.predictions import AtHorizon
from misscvae_lite.study.runs import places

Released = TypeVar("Released", bound=Finding | Table | Figure)


class Workspace(Design):
    """A `Design` that can release outputs. They go under the heading `section`.

    Attributes:
        rules: Disclosure control, which makes the cells of a table.
        subgroups: For each way of dividing the cohort, by its name, the column that divides it.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        section: str = "Further results",
        model: str | os.PathLike[str] | None = None,
    ) -> None:
        super().__init__(path, model)
        self.section = section

    def _open(self, file: Path) -> None:
        super()._open(file)
        with in_file(file.name):
            vouched = printable(self.cohort, self.definition, self.analysis)
            threshold, cohort = self.analysis.small_cell_threshold, self.cohort
            self.rules = Rules(threshold, vouched, cohort.known, cohort.weights)
            self.subgroups = choose_subgroups(self.cohort, self.analysis, self.rules)

    def _forget(self) -> None:
        super()._forget()
        # A user may add columns to the table, or subgroups. Neither changes what is withheld.
        self._opened = self.cohort.table.copy(deep=False), list(self.subgroups.values())
        self._grouped: dict[object, pd.Series] = {}

    def _shared_state(self) -> dict[str, Any]:
        return super()._shared_state() | {"_opened": None}

    @cached_property
    def _overlaps(self) -> Overlaps:
        codes = self._once("breakdowns", Workspace._breakdowns)
        people, least = len(self._opened[0]), self.rules.least
        made = Overlaps(
            self.everyone, self.horizons, codes, people, least, self._everyone_on_any_day
        )
        one: Overlaps = vars(self).setdefault("_overlaps", made)  # however many threads ask at once
        return one

    def _everyone_on_any_day(self) -> list[AtHorizon]:
        """Those whom the report counts at each horizon: at the index, and then on later days."""
        at_the_index = [replace(self.everyone(each), since=AT_THE_INDEX) for each in self.horizons]
        later = [at for day in self.consultations for at in self._everyone_at(day)]
        return [at.take(pd.Series(self.main.tested)) for at in at_the_index + later]

    def _breakdowns(self) -> list[np.ndarray]:
        """Everyone's group in each that the templates can show: a subgroup, or a column's level."""
        (table, subgroups), cohort = self._opened, self.cohort
        described = [table[name] for name in filter(None, [*cohort.predictors, cohort.region])]
        levelled = [values for values in described if not self.rules.is_measured(values)]
        return [self._groups(values).cat.codes.to_numpy() for values in [*subgroups, *levelled]]

    def _groups(self, values: pd.Series) -> pd.Series:
        """Pool as the table of characteristics does, so that no other table can part them."""
        (table, subgroups), rules = self._opened, self.rules
        is_a_column = values.name in table and values.equals(table[values.name])
        is_usual = is_a_column or any(values is subgroup for subgroup in subgroups)
        known_as = values.name if is_a_column else id(values)
        if is_usual and known_as in self._grouped:
            return self._grouped[known_as]
        if not is_a_column:
            # These labels are the user's own. The gate stops any that name someone.
            values, rules = values.rename("own"), replace(rules, vouched=frozenset(["own"]))
        groups = pool(bands(values, rules), rules.least, table["event"] == 1)
        if is_usual:
            self._grouped[known_as] = groups
        return groups

    def divide(self, at: AtHorizon, by: pd.Series) -> Iterator[tuple[str, AtHorizon]]:
        """Yield each group's label and people, given any column for the whole cohort.

        A quantity is cut into rough thirds. Groups are merged until each has enough events.
        """
        whole = self._groups(_for_everyone(by, self.cohort.table[self.cohort.id]))
        here = whole.reindex(at.people.index)
        groups = pool(here, self.analysis.fewest, at.had)
        if groups.nunique() > 1:
            parts = {}
            for label in groups.cat.categories:
                is_in = (groups == label).to_numpy()
                group = whole.index[whole.isin(here[is_in].unique())]
                parts[label] = replace(at.take(is_in), group=group)
            self._overlaps.settle_together(at, list(parts.values()))
            yield from parts.items()

    def by_group(
        self,
        at: AtHorizon,
        columns: Mapping[str, pd.Series] | Sequence[str],
        describe: Callable[[AtHorizon], Mapping[str, Cell]],
    ) -> list[Row]:
        """Return a table's rows: `By`, `Group` and the cells that `describe` makes of its people.

        It divides the people by each of the `columns` in turn: Series under their titles, or the
        names of the cohort's own. It withholds whatever the other rows, or the rest of the report,
        would turn into a small count.
        """
        if not isinstance(columns, Mapping):
            names = [columns] if isinstance(columns, str) else list(columns)
            if not all(isinstance(name, str) for name in names):
                raise TypeError('Give each column a title, as in {"Over 80": cohort["age"] > 80}.')
            table, title = self.cohort.table, self.cohort.known.title
            columns = {title(n): table[find_column(n, table.columns, "The cohort")] for n in names}
        rows: list[Row] = []
        for by, column in columns.items():
            groups = self.divide(at, column)
            cells = {group: self.guarded(part, describe(part)) for group, part in groups}
            headings = {heading for own in cells.values() for heading in own}
            for heading in headings:
                shown = {group: own[heading] for group, own in cells.items() if heading in own}
                if any(cell == HIDDEN or getattr(cell, "is_small", 0) for cell in shown.values()):
                    for group, cell in shown.items():
                        cells[group][heading] = self.rules.withhold(cell)
            rows += [{"By": by, "Group": group, **own} for group, own in cells.items()]
            if not cells:
                rows.append({"By": by, "Group": "Too few events to divide"})
        return rows

    def risk_groups(self, at: AtHorizon, cuts: Iterable[float]) -> list[tuple[float, float]]:
        """Return ranges of risk, [low, high), from the cuts that leave enough events between."""
        return risk_ranges(at, cuts, self.rules.least)

    def guarded(self, at: AtHorizon, cells: Any) -> Any:
        """Withhold a cell, or a dict of them, that beside others would tell of a few people.

        They would if only a few events lie between their horizon and a later one, or if only a few
        events set them apart from the whole cohort, or from a region, a subgroup or a level.
        So would a reading of the blanks that changes the risks of only a few with the outcome, and
        a later consultation that only a few events set apart from an earlier one.
        """
        if isinstance(cells, Mapping):
            return {name: self.guarded(at, cell) for name, cell in cells.items()}
        return self.rules.withhold(cells) if self._overlaps.tell(at) else cells

    @property
    def shown_time(self) -> tuple[str, float]:
        """The unit in which a reader is shown times, and what to multiply a duration by."""
        is_long = self.horizons[-1].time * DAYS[self.time_unit] > 1.5 * DAYS["years"]
        unit = "years" if is_long else self.time_unit
        return unit, DAYS[self.time_unit] / DAYS[unit]

    @cached_property
    def _gate(self) -> Gate:
        said = self.definition.model_dump(exclude={"data", "dictionary", "joined", "analysis"})
        known = self.cohort.known
        words = [*known.titles.values(), *known.help.values(), *known.account().values()]
        settings = f"{said} {list(self.analysis.existing_risks)} {words}"
        return Gate(self.cohort, self.rules, settings)

    def release(self, output: Released) -> Released:
        """Put an output in the report, and return it so that the notebook shows it too."""
        if not isinstance(output, Finding | Table | Figure):
            raise TypeError(
                f"A {type(output).__name__} cannot be released, as it has not passed disclosure "
                "control. Make a Table whose cells come from study.rules."
            )
        section = {"section": self.section}
        self._gate.check(safe := output.record() | section)
        records = {"safe": safe, "exact": output.exact.record() | section}
        number = len(list(self.outputs.glob("*.json")))
        with atomic_path(self.outputs / f"{number:04}.json") as scratch:
            scratch.write_text(json.dumps(records), encoding="utf-8")
        return output

    def export(self, model: Any, name: str) -> str:
        """Export a fitted model at the study's horizons, and return a sentence on what was done."""
        label, times = NAMES[method_name(model)], [horizon.time for horizon in self.main.horizons]
        try:
            self._check_labels(model)
            typed = [f"{min(time, model.max_time_):.10g}" for time in times]
            export_model(model, typed, self.outputs / "export" / name)
        except ValueError as reason:
            said = f"{label} was not exported. {reason}"
            with atomic_path(self.outputs / "held_back" / f"{name}.txt") as scratch:
                scratch.write_text(said, encoding="utf-8")
            return said
        folder = f"{places(self.definition.file)[1].name}-export/{name}"
        return f"{label} is exported in full, in the folder {folder} beside the study file."

    def _check_labels(self, model: Any) -> None:
        """Stop if a model's tables would name levels that may not leave."""
        table, rules = self.cohort.table, self.rules
        columns = [table[column] for column in columns_of(model) if column in table]
        named = [c for c in columns if c.name in model.meaning_.levels or not rules.is_measured(c)]
        if held := [str(column.name) for column in named if not rules.may_print(column)]:
            raise ValueError(
                f"Its tables would show the values of {', '.join(held)}. If those may leave, list "
                "them under analysis.print_labels."
            )

    def held_back(self) -> list[str]:
        """Say why each model that `export` was given in this run was not exported."""
        files = sorted(self.outputs.glob("held_back/*.txt"))
        return [file.read_text(encoding="utf-8") for file in files]

    def released(self, exact: bool = False) -> list[dict[str, Any]]:
        """Return what has been released in this run, in order, or else its exact twins."""
        files = sorted(self.outputs.glob("*.json"))
        stored = (json.loads(file.read_text(encoding="utf-8")) for file in files)
        return [records["exact" if exact else "safe"] for records in stored]


def _for_everyone(values: Any, ids: pd.Series) -> pd.Series:
    """Take a column with the cohort's index or its ids, or a list in the cohort's order."""
    is_indexed = isinstance(values, pd.Series)
    if is_indexed and values.index.is_unique:
        if values.index.equals(ids.index) and values.index.name != ids.name:
            return values
        has_its_rows = len(values) == len(ids) and values.index.isin(ids.index).all()
        if has_its_rows and values.index.name != ids.name:
            return values.reindex(ids.index)
        by_id = values.set_axis(values.index.astype(str))
        if ids.astype(str).isin(by_id.index).all():
            return by_id.loc[ids.astype(str)].set_axis(ids.index)
    if is_indexed or isinstance(values, str) or len(values) != len(ids):
        raise ValueError(
            f"A column to divide by needs a value, or a blank, for each of the cohort's "
            f'{len(ids):,} people. Make it from study.cohort.table, as in cohort["age"] > 80, or '
            f"index it by their ids in '{ids.name}'."
        )
    return pd.Series(values, ids.index)
