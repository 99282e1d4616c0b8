"""What a template works with: the study's cohort and plan, its rules, and the way out."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from misscvae_lite.baselines import NAMES, method_name
from misscvae_lite.files import atomic_path
from misscvae_lite.refusals import in_file
from misscvae_lite.report.cells import Cell
from misscvae_lite.report.disclosure import Rules
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.gate import Gate
from misscvae_lite.report.groups import bands, choose_subgroups
from misscvae_lite.report.outputs import Finding, Table
from misscvae_lite.report.pooling import pool
from misscvae_lite.study.cohorts import printable
from misscvae_lite.study.design import Design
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
        self._breakdowns: dict[int, pd.Series] = {}
        with in_file(self.definition.file.name):
            vouched = printable(self.cohort, self.definition, self.analysis)
            self.rules = Rules(self.analysis.small_cell_threshold, vouched, self.cohort.known)
            self.subgroups = choose_subgroups(self.cohort, self.analysis, self.rules)
        if self.cohort.region:  # the table of characteristics shows the regions
            self._groups(self.cohort.table[self.cohort.region])

    def _groups(self, values: pd.Series) -> pd.Series:
        """Pool as the table of characteristics does, so that no other table can part them."""
        table, rules = self.cohort.table, self.rules
        if values.name not in table or not values.equals(table[values.name]):
            # These labels are the user's own. The gate stops any that name someone.
            values, rules = values.rename("own"), replace(rules, vouched=frozenset(["own"]))
        groups = pool(bands(values, rules), rules.least, self.cohort.y["event"] == 1)
        self._breakdowns[hash(groups.cat.codes.to_numpy().tobytes())] = groups.cat.codes
        return groups

    def divide(self, at: AtHorizon, by: pd.Series) -> Iterator[tuple[str, AtHorizon]]:
        """Yield each group's label and people, given any column for the whole cohort.

        A quantity is cut into rough thirds. Groups are merged until each has enough events.
        """
        groups = pool(self._groups(by).loc[at.people.index], self.analysis.fewest, at.had)
        if groups.nunique() > 1:
            for label in groups.cat.categories:
                yield label, at.take(groups == label)

    def risk_groups(self, at: AtHorizon, cuts: Iterable[float]) -> list[tuple[float, float]]:
        """Return ranges of risk, [low, high), from the cuts that leave enough events between."""
        risk, had, edges = at.risk.to_numpy(), at.had.to_numpy(), [0.0]
        for cut in cuts:
            sides = (edges[-1] <= risk) & (risk < cut), risk >= cut
            if min(min(had[x].sum(), (~had[x]).sum()) for x in sides) >= max(1, self.rules.least):
                edges.append(float(cut))
        return list(pairwise([*edges, np.inf]))

    def guarded(self, at: AtHorizon, cells: Mapping[str, Cell]) -> dict[str, Cell]:
        """Withhold cells that, beside others in the report, would tell of a few people.

        They would if only a few events lie between their horizon and a later one, or if only a few
        events set them apart from the whole cohort, or from a region or a subgroup.
        """
        least, everyone = self.rules.least, self.everyone(at.horizon)
        duration = at.people["duration"][at.people["event"] == 1]
        later = [horizon.time for horizon in self.horizons if horizon.time > at.horizon.time]
        between = [duration.between(at.horizon.time, time, "right").sum() for time in later]
        wholes = [everyone]
        for groups in self._breakdowns.values():
            wholes.append(everyone.take(groups.isin(groups.loc[at.people.index].unique())))
        apart = [np.subtract(whole.size, at.size) for whole in wholes]
        few_apart = any(people and min(events, people - events) < least for people, events in apart)
        tells = few_apart or min([least, *between]) < least
        return {name: self.rules.withhold(cell) if tells else cell for name, cell in cells.items()}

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
        from misscvae_lite.export import export_model
        from misscvae_lite.export.record_tables import columns_of

        label, table, rules = NAMES[method_name(model)], self.cohort.table, self.rules
        columns = [table[column] for column in columns_of(model) if column in table]
        named = [c for c in columns if c.name in model.meaning_.levels or not rules.is_measured(c)]
        if held := [column.name for column in named if not rules.may_print(column)]:
            return (
                f"{label} was not exported, as its tables would show the values of "
                f"{', '.join(map(str, held))}. If those may leave, list them under "
                "analysis.print_labels."
            )
        times = [f"{min(horizon.time, model.max_time_):.10g}" for horizon in self.main.horizons]
        try:
            export_model(model, times, self.outputs / "export" / name)
        except ValueError as error:
            return f"{label} was not exported. {error}"
        folder = f"{places(self.definition.file)[1].name}-export/{name}"
        return f"{label} is exported in full, in the folder {folder} beside this release."

    def released(self, exact: bool = False) -> list[dict[str, Any]]:
        """Return what has been released in this run, in order, or else its exact twins."""
        files = sorted(self.outputs.glob("*.json"))
        stored = (json.loads(file.read_text(encoding="utf-8")) for file in files)
        return [records["exact" if exact else "safe"] for records in stored]
