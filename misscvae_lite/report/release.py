"""Write a report from the stored outputs alone. No notebook, and no patient's row, is read here."""

import base64
import csv
import re
from collections import Counter
from datetime import date
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from misscvae_lite.baselines import BENCHMARKS, NAMES
from misscvae_lite.data import write_table
from misscvae_lite.data.names import readable
from misscvae_lite.files import atomic_path
from misscvae_lite.keys import PACKAGE
from misscvae_lite.model.constants import MAX_ROWS
from misscvae_lite.report import accounts
from misscvae_lite.report.outputs import PAGES, Finding, Row, Table
from misscvae_lite.report.workspace import Workspace


def numbered(outputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Drop the tables that have no rows, and give the other tables and figures their numbers."""
    seen: Counter[tuple[str, str]] = Counter()
    kept = [dict(output) for output in outputs if output["kind"] == "finding" or output["rows"]]
    for output in kept:
        if (kind := output["kind"]) != "finding":
            part = "A" if output["appendix"] else ""
            seen[kind, part] += 1
            output["number"] = f"{kind.capitalize()} {part}{seen[kind, part]}"
            name = re.sub(r"\W", "_", output["name"])[:40]
            output["anchor"] = f"{kind}_{part}{seen[kind, part]:02}_{name}"
    return kept


def tripod(outputs: list[dict[str, Any]]) -> Table:
    """List TRIPOD+AI's items, with the numbered outputs that bear on each."""
    where = {"methods": "Methods"}
    for output in outputs:
        where.setdefault(output["name"], output.get("number", "Summary"))
    items = (PACKAGE / "report" / "pages" / "tripod.csv").read_text(encoding="utf-8")
    rows: list[Row] = []
    for item in csv.DictReader(items.splitlines()):
        found = ", ".join(place for name, place in where.items() if name in item["outputs"].split())
        row = {"Item": item["item"], "Topic": item["topic"], "Here": found}
        rows.append(row | {"Left to the author": item["author"] if found else "All of it"})
    caption = (
        "Where this report bears on each item of TRIPOD+AI (Collins et al., BMJ 2024;385:e078378). "
        "The topics are paraphrased: fill in the published checklist from this table."
    )
    return Table("tripod", "TRIPOD+AI", caption, rows, appendix=True)


def _has_percentages(output: dict[str, Any]) -> bool:
    return output["counts"] and any(
        str(cell).endswith("%)") for row in output["rows"] for cell in row
    )


def _write(study: Workspace, folder: Path, exact: bool) -> None:
    released = study.released(exact)
    outputs = [*released, tripod(numbered(released)).record()]
    outputs = numbered([*outputs, accounts.pooled(study).record()] if exact else outputs)
    findings = [output for output in outputs if output["kind"] == "finding"]
    if study.notes:  # what the study had to change or drop, whichever notebooks ran
        findings.insert(0, Finding("Notes", " ".join(study.notes)).record())
    shown = [output for output in outputs if output["kind"] != "finding"]
    sections: dict[str, list[dict[str, Any]]] = {}
    notes = []
    with atomic_path(folder) as scratch:
        (scratch / "figures").mkdir(parents=True)
        for output in sorted(shown, key=lambda output: output["appendix"]):
            if output["counts"] and study.rules.threshold and not exact:
                output["caption"] += f" Counts are rounded to the nearest {study.rules.base}."
            if study.cohort.weight and _has_percentages(output):
                output["caption"] += " Counts are of people, and percentages are weighted."
            heading = "Appendix" if output["appendix"] else output["section"]
            sections.setdefault(heading, []).append(output)
            parts = {f"{output['anchor']}_{part['name']}": part for part in output["parts"]}
            for name, table in ({output["anchor"]: output} | parts).items():
                write_table(pd.DataFrame(table["sheet"]), scratch / "tables" / f"{name}.csv")
                notes.append([f"tables/{name}.csv", table["title"], table["caption"]])
            for kind in filter(output.get, ("png", "svg")):
                picture = scratch / "figures" / f"{output['anchor']}.{kind}"
                picture.write_bytes(base64.b64decode(output[kind]))
        write_table(pd.DataFrame(notes, columns=["File", "Title", "Notes"]), scratch / "notes.csv")
        page = PAGES.get_template("report.html").render(
            title=study.definition.title or "Risk prediction from incomplete records",
            study=study,
            benchmarks=[NAMES[method] for method in study.methods if method in BENCHMARKS],
            entry=study.entry and readable(study.entry),
            exact=exact,
            unknown=[study.cohort.known.title(name, unit=False) for name in study.unknown],
            accounts=accounts,
            is_large=len(study.cohort.table) > MAX_ROWS,
            made={output["name"] for output in shown},
            findings=sorted(findings, key=lambda finding: not finding["leads"]),
            sections=sections,
            rules=study.rules,
            date=date.today().isoformat(),
            version=version("misscvae-lite"),
        )
        (scratch / "index.html").write_text(page, encoding="utf-8")


def write_release(study: Workspace, folder: Path, exact_folder: Path | None = None) -> Path:
    """Write the report, and its exact twin, each all at once. Return the released page's path."""
    if exact_folder:
        _write(study, exact_folder, exact=True)
    _write(study, folder, exact=False)
    return folder / "index.html"
