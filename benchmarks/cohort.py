"""Time and memory of cohort building, against a bare DuckDB scan of the same files.

`python -m benchmarks.cohort` writes 8 GB of synthetic files to the temporary folder, as an Aurum
extract and as dated records, and removes them when it ends. Each measurement runs in a process
of its own.
"""

import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd
import yaml

import misscvae_lite
from benchmarks.record import peak_gb, store
from misscvae_lite.cprd import build_cohort, load_study, write_synthetic_extract
from misscvae_lite.cprd.synthetic.recording import UNIT_IDS

SEED = 0
PATIENTS, ROWS = 10_000, 1_000_000  # in each set
SETS = 50
STUDIES = {"aurum": ["mortality", "ckd", "cvd", "diabetes"], "dated": ["mortality"]}
SCANS = {  # each counts the cells of the columns that the reader needs
    "aurum": """SELECT count(patid), count(obsdate), count(medcodeid), count(value),
            count(numunitid), count(obstypeid)
        FROM read_csv($folder || '/extract/*/*Observation*', delim = '\t', header = true,
            all_varchar = true, quote = '');
        SELECT count(patid), count(issuedate), count(prodcodeid)
        FROM read_csv($folder || '/extract/*/*DrugIssue*', delim = '\t', header = true,
            all_varchar = true, quote = '')""",
    "dated": """SELECT count(COLUMNS(*))
        FROM read_csv($folder || '/records.csv', header = true, all_varchar = true)""",
}


def first_set(folder: Path) -> dict[str, bytes]:
    """Return one set's files, padded to a million observations with codes in no codelist."""
    write_synthetic_extract(folder, PATIENTS, SEED)
    for file in folder.glob("*.yml"):  # no study may be quick for leaving out some regions
        study = yaml.safe_load(file.read_text(encoding="utf-8"))
        study["cohort"].pop("regions", None)
        file.write_text(yaml.safe_dump(study, sort_keys=False), encoding="utf-8")
    extract, rng = folder / "extract", np.random.default_rng(SEED)
    parts = sorted(extract.glob("set1/*Observation*"))
    rows = pd.concat(pd.read_csv(part, sep="\t", dtype=str) for part in parts)
    padding = rows.sample(ROWS - len(rows), replace=True, random_state=SEED)
    padding["medcodeid"] = 8 * 10**15 + 1_000_003 * rng.integers(50_000, size=len(padding))
    rows = pd.concat([rows, padding]).sort_values("patid", kind="stable")
    for part in parts:
        part.unlink()
    rows.to_csv(parts[0], sep="\t", index=False, lineterminator="\r\n")
    files = [*extract.glob("set1/*"), *extract.glob("Linked/*")]
    found = {file.relative_to(extract).as_posix(): file.read_bytes() for file in files}
    return found | as_dated(folder, rows)


def as_dated(folder: Path, rows: pd.DataFrame) -> dict[str, bytes]:
    """Return the same patients and observations as two CSV files, and write their study file."""
    lists = [pd.read_csv(f, dtype=str).assign(name=f.stem) for f in folder.glob("codelists/*")]
    codes = pd.concat(lists).dropna(subset="medcodeid").set_index("medcodeid")
    written = rows["medcodeid"].astype(str)
    records = pd.DataFrame({"patid": rows["patid"]})
    records["name"] = written.map(codes["name"]).fillna("other " + written.str[-6:])
    records["date"] = rows["obsdate"]
    records["value"] = rows["value"].fillna(written.map(codes["category"]))
    records["unit"] = rows["numunitid"].map({number: unit for unit, number in UNIT_IDS.items()})
    people = pd.read_csv(next(folder.glob("extract/set1/*Patient*")), sep="\t", dtype=str)
    people["sex"] = people["gender"].map({"1": "M", "2": "F"})

    study = yaml.safe_load((folder / "mortality.yml").read_text(encoding="utf-8"))
    columns = {"id": "patid", "practice": "pracid", "birth": "yob", "death": "cprd_ddate"}
    study["data"] = {
        "format": "dated",
        "path": "people.csv",
        "columns": columns | {"start": "regstartdate", "end": "regenddate"},
        "records": [{"file": "records.csv", "name_column": "name", "category": "value"}],
    }
    # Prescriptions and consultations are not among the observations.
    del study["predictors"]["treatments"], study["predictors"]["derived"]["consultations"]
    (folder / "dated_mortality.yml").write_text(yaml.safe_dump(study), encoding="utf-8")
    tables = {"people.csv": people, "records.csv": records}
    return {name: table.to_csv(index=False).encode() for name, table in tables.items()}


def add_set(folder: Path, files: dict[str, bytes], number: int) -> None:
    """Write the first set again, under other patids."""
    for name, content in files.items():
        content = content.replace(b"\n91000", b"\n9%04d" % number)
        if name.endswith(".csv"):
            with (folder / name).open("ab") as file:
                file.write(content if number == 1 else content.partition(b"\n")[2])
        else:
            path = folder / "extract" / name.replace("set1", f"set{number}")
            path = path.with_name(path.name.replace("_1.txt", f"_{number}.txt"))
            path.parent.mkdir(exist_ok=True)
            path.write_bytes(content)


def measure(folder: Path, kind: str, task: str) -> dict[str, float]:
    """Build a study's cohort from files of a kind or, for the task `scan`, only scan them."""
    wall, cpu, found = time.perf_counter(), time.process_time(), {}
    if task == "scan":
        db = duckdb.execute("SET enable_progress_bar = false")
        for query in SCANS[kind].split(";"):
            db.execute(query, {"folder": folder.as_posix()}).fetchall()
    else:
        prefix = "" if kind == "aurum" else f"{kind}_"
        cohort = build_cohort(load_study(folder / f"{prefix}{task}.yml"))
        found = {
            "tests": len(cohort.tests),
            "records_matched": cohort.codelists["records"].sum(),
            "cohort": len(cohort.table),
        }
    return found | {
        "seconds": round(time.perf_counter() - wall, 2),
        "cpu_seconds": round(time.process_time() - cpu, 2),
        "peak_gb": peak_gb(),
    }


def main() -> None:
    """Run the benchmark and store its result."""
    started, rows = time.perf_counter(), []
    tasks = [(kind, task) for kind, studies in STUDIES.items() for task in ["scan", *studies]]
    with TemporaryDirectory() as name:
        folder = Path(name)
        studies = Path(misscvae_lite.__file__).parent / "templates" / "studies"
        shutil.copytree(studies, folder, dirs_exist_ok=True)
        context = multiprocessing.get_context("forkserver")
        with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
            files = pool.submit(first_set, folder).result()
            for number in range(1, SETS + 1):
                add_set(folder, files, number)
            size = {"rows": SETS * ROWS, "patients": SETS * PATIENTS}
            for kind, task in tasks:
                measured = pool.submit(measure, folder, kind, task).result()
                rows.append({"format": kind, "task": task} | size | measured)
    table = pd.DataFrame(rows).convert_dtypes()
    for clock in ("seconds", "cpu_seconds"):
        scan = table.groupby("format")[clock].transform("first")
        table[f"{clock}_over_scan"] = (table[clock] / scan).round(2)
    store("cohort", table, [SEED], started)


if __name__ == "__main__":
    main()
