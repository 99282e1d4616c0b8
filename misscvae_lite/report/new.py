"""`misscvae new`: a folder that runs as it comes."""

import json
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from misscvae_lite.cprd import write_synthetic_extract
from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.data import read_table
from misscvae_lite.data.names import suggest
from misscvae_lite.data.outcomes import DAYS
from misscvae_lite.files import scratch_folder, writing
from misscvae_lite.progress import say
from misscvae_lite.study import proposals
from misscvae_lite.study.pairs import write_notebooks

STUDIES = ("cvd", "diabetes", "ckd", "mortality")
_TEMPORAL = (
    "  # temporal: true                 # tests the later entrants; {test_from: YEAR} says which\n"
)
_LATER = (
    "  # later: [1 year, 3 years]       # scores the same people again, so long after the index\n"
)
_WEIGHT = "  # weight: sampling_weight        # for a survey, or a sample that keeps every case"
_TEMPLATES = files("misscvae_lite") / "templates"


def _template(name: str) -> str:
    return _TEMPLATES.joinpath(*name.split("/")).read_text(encoding="utf-8")


def _path_from(folder: Path, table: Path) -> str:
    """Return the way from a study's folder to its table, so that the two can move together."""
    try:
        return Path(os.path.relpath(table, folder)).as_posix()
    except ValueError:  # they are on different drives
        return table.as_posix()


def _table_study(
    folder: Path,
    table: Path,
    duration: str,
    event: str,
    id: str | None,
    drop: Sequence[str],
    time_unit: str | None,
) -> tuple[str, str]:
    """Describe the user's table, having checked its columns, and propose lines for `analysis:`."""
    if time_unit is not None and time_unit not in DAYS:
        raise ValueError(f"--time-unit cannot be '{time_unit}'. {suggest(time_unit, DAYS)}")
    # Faults in other columns are left for the run, when there is a study file to mend them in.
    ids = [id] if id else []
    read_table(table, ids, categorical=[event], numbers=[duration], columns=[duration], drop=drop)
    given = {
        "path": _path_from(folder, table.resolve()),
        "written_in": folder.as_posix(),
        "duration": duration,
        "event": event,
        "id": id,
        "drop": list(drop),
    }
    quoted = {key: json.dumps(value, ensure_ascii=False) for key, value in given.items()}
    unit = time_unit or proposals.time_unit(duration)
    if unit is None:
        say(
            f"The unit of '{duration}' is not known. Before you run the study, write days, weeks, "
            "months or years after `time_unit:` in study.yml."
        )
    elif time_unit is None:
        say(f"'{duration}' is named for {unit}, so study.yml has `time_unit: {unit}`.")
    roles = {"duration": duration, "event": event, "id": id, "drop": list(drop)}
    data = Table.model_validate({"format": "table", "path": table} | roles)
    columns, weight = proposals.readable_columns(data), _WEIGHT
    if proposed := proposals.weight(columns, data):
        data = data.model_copy(update={"weight": proposed})
        weight = f"  weight: {json.dumps(proposed, ensure_ascii=False)}  # proposed, so check it"
        say(f"'{proposed}' looks like sampling weights, so study.yml names it as `weight`.")
    declared = "".join(f"  {line}\n" for line in proposals.declarations(columns, data).values())
    say(f"These stand under `analysis:` in study.yml:\n{declared.rstrip()}")
    return _template("table.txt").format(**quoted, time_unit=unit or "", weight=weight), declared


def new_study(
    folder: str | os.PathLike[str],
    study: str = "cvd",
    table: str | os.PathLike[str] | None = None,
    duration: str | None = None,
    event: str | None = None,
    id: str | None = None,
    drop: Sequence[str] = (),
    time_unit: str | None = None,
) -> Path:
    """Write a study file, the notebooks and a .gitignore, and return the study file's path.

    Without `table` the study is one of four examples, on a synthetic extract. With it, the
    study reads that table where it lies, and the other arguments name its columns. The unit of
    its durations is never guessed from their values: give `time_unit`, or state it in the file.
    """
    target = Path(folder).resolve()
    if table is None and (duration or event or id or drop or time_unit):
        raise ValueError(
            "--duration, --event, --id, --drop and --time-unit describe a table. Give --table too."
        )
    if study not in STUDIES:
        raise ValueError(f"There is no study '{study}'. {suggest(study, STUDIES)}")
    if table is None:
        text = _template(f"studies/{study}.yml")
        options = {"horizons": "[2 years, 5 years]", "together": "true", "declared": ""}
        if study != "cvd":
            options |= {"horizons": "[5 years]", "declared": _template("paper.txt")}
    else:
        outcome = duration or "duration", event or "event"
        text, declared = _table_study(target, Path(table), *outcome, id, drop, time_unit)
        options = {"horizons": "[]", "together": "false", "declared": declared}
    # In the study of mortality everyone enters on one day, so nobody is a later entrant.
    options["temporal"] = "" if study == "mortality" and table is None else _TEMPORAL
    options["later"] = _LATER if table is None else ""  # a table has no later records
    with writing(target), scratch_folder(target) as scratch:
        written = {
            "study.yml": text + _template("analysis.txt").format(**options),
            ".gitignore": _template("gitignore.txt"),
        }
        for relative, content in written.items():
            (scratch / relative).write_text(content, encoding="utf-8")
        write_notebooks(scratch / "notebooks")
        if table is None:
            write_synthetic_extract(scratch, n_patients=5_000, seed=0)
        if taken := [item.name for item in scratch.iterdir() if (target / item.name).exists()]:
            raise FileExistsError(f"{folder} already holds {min(taken)}. Choose another folder.")
        for item in sorted(scratch.iterdir(), key=lambda item: item.name == "study.yml"):
            item.rename(target / item.name)
    return Path(folder) / "study.yml"
