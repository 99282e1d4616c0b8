"""Time and memory of a whole study, from a table to its release and export, beside R's Cox fits.

Run `python -m benchmarks.study`, on Linux, with R and its package survival.

Each command is timed by the clock, as a user would start it. Its memory is the most that all its
processes held together, with a page that they share counted once.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.record import store
from misscvae_lite.memory import GB
from misscvae_lite.simulation.primary_care import PrimaryCare

SIZES = 10_000, 100_000, 1_000_000
SEEDS = 1000, 2000  # where the seeds of the two cohorts start: one to develop, one to validate
PART = 500_000  # people who are simulated at once
MISSCVAE = sys.executable, "-m", "misscvae_lite.cli"


def write_people(path: Path, people: int, seed: int) -> None:
    def parts() -> Iterator[pa.Table]:
        for number, start in enumerate(range(0, people, PART)):
            some = PrimaryCare().sample(min(PART, people - start), seed=seed + number)
            table = pd.concat([some.X, some.y], axis=1)
            table.insert(0, "id", 10**8 + start + table.index)
            yield pa.Table.from_pandas(table, preserve_index=False)

    first = next(each := parts())
    with pq.ParquetWriter(path, first.schema) as file:
        file.write_table(first)
        for part in each:
            file.write_table(part)


def new_study(folder: Path, people: int, seed: int) -> Path:
    table = folder.with_suffix(".parquet")
    write_people(table, people, seed)
    options = "--table", table, "--id", "id", "--time-unit", "years"
    subprocess.run([*MISSCVAE, "new", folder, *options], check=True)
    return folder / "study.yml"


def measured(*arguments: object) -> dict[str, float]:
    started, peak = time.perf_counter(), 0
    command = psutil.Popen([*MISSCVAE, *map(str, arguments)])
    while command.poll() is None:
        with suppress(psutil.Error):  # a process has just ended
            family = [command, *command.children(recursive=True)]
            if sum(each.memory_info().rss for each in family) > peak:  # which is quick to ask
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(0.25)
    if command.returncode:
        raise SystemExit(f"misscvae {arguments[0]} failed.")
    return {"seconds": round(time.perf_counter() - started, 1), "peak_gb": round(peak / GB, 2)}


def peer_seconds(table: Path) -> float:
    pd.read_parquet(table).to_csv(text := table.with_suffix(".csv"), index=False)
    script = Path(__file__).with_name("coxph.R")
    said = subprocess.run(["Rscript", script, text], check=True, capture_output=True, text=True)
    coefficients, seconds = said.stdout.split()
    print(f"R fitted {coefficients} coefficients six times in {seconds} s")
    return float(seconds)


def beside_peer(folder: Path, people: int) -> pd.DataFrame:
    study = new_study(folder / "study", people, SEEDS[0])
    elsewhere = new_study(folder / "elsewhere", people, SEEDS[1])
    model, update = study.parent / "private" / "model", ("--update", folder / "updated")
    rows = [
        {"task": "run"} | measured("run", study),
        {"task": "validate --update"} | measured("validate", model, elsewhere, *update),
    ]
    table = pd.DataFrame(rows).assign(peer_seconds=peer_seconds(folder / "study.parquet"))
    table.insert(1, "people", people)
    return table.assign(time_over_peer=table["seconds"] / table["peer_seconds"])


def main() -> None:
    started, tables = time.perf_counter(), []
    for people in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            tables.append(beside_peer(Path(folder), people))
    store("study", pd.concat(tables), list(SEEDS), started)


if __name__ == "__main__":
    main()
