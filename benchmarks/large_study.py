"""A study of ten million people, to its release and export, with 16 GB of memory free.

Run `python -m benchmarks.large_study`, on Linux. It takes about half an hour and 15 GB of disk, so
`make benchmark` leaves it out. On a machine with more memory, this process holds the rest.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.record import store
from benchmarks.study import SEEDS, measured, new_study
from misscvae_lite.memory import GB, free_memory

PEOPLE, MEMORY = 10_000_000, 16 * GB


def main() -> None:
    started = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        study = new_study(Path(folder, "study"), PEOPLE, SEEDS[0])
        ballast = np.ones(max(0, int(free_memory() - MEMORY)), dtype=np.uint8)
        row = {"task": "run", "people": PEOPLE, "free_gb": round(free_memory() / GB, 1)}
        row |= measured("run", study)
        del ballast
        if len(list(study.parent.glob("release-export/*/score.R"))) != 2:
            raise SystemExit("The study did not export both models.")
        written = sum(file.stat().st_size for file in study.parent.rglob("*") if file.is_file())
    table = pd.DataFrame([row | {"disk_gb": round(written / GB, 1)}])
    store("large_study", table, [SEEDS[0]], started)


if __name__ == "__main__":
    main()
