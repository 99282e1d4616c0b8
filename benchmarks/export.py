"""The exported R scorer beside Python, and the cost of each thing that a fitted model can do.

Run `python -m benchmarks.export`, which needs Rscript. Each scorer is timed as a user would run it:
one command, from a CSV file to a CSV file, on one thread.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.record import store
from misscvae_lite.baselines import make_method
from misscvae_lite.export import export_model
from misscvae_lite.simulation import Simulator

TIMES = ["5", "10"]


def cpu_seconds(*command: object) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=one_thread)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def scorers(model, method, patients, folder):
    model.save(folder / "model")
    export_model(model, TIMES, folder / "export")
    half, out = patients.columns[::2], folder / "risks.csv"
    tasks = [
        ("nothing", patients[:100], []),
        ("nothing", patients, []),
        ("half", patients[:10_000].drop(columns=half), ["--unknown-if-blank", *half]),
    ]
    for unknown, given, options in tasks:
        given.to_csv(table := folder / "patients.csv", index=False)
        python = sys.executable, "-m", "misscvae_lite", "predict", folder / "model", table
        commands = {
            "python": (*python, "--times", *TIMES, "--out", out),
            "R": ("Rscript", folder / "export" / "score.R", table, out),
        }
        for scorer, command in commands.items():
            about = {"part": "scorers", "method": method, "scorer": scorer, "unknown": unknown}
            seconds = round(cpu_seconds(*command, *options), 2)
            yield about | {"rows": len(given), "cpu_seconds": seconds}


def one_model(model, method, site):
    """Each call, on a new site's patients."""
    calls = {
        "predict": lambda X, y: model.predict_cumulative_incidence(X, [10]),
        "predict_interval": lambda X, y: model.predict_interval(X, [10]),
        "explain": lambda X, y: model.explain(X, 10),
        "update": model.update,
    }
    for name, call in calls.items():
        for rows in (200, 10_000):
            started = time.process_time()
            call(site.X[:rows], site.y[:rows])
            about = {"part": "calls", "method": method, "call": name, "rows": rows}
            yield about | {"cpu_seconds": round(time.process_time() - started, 3)}


def explaining(method):
    """Explain 200 rows of wider and wider tables. Half of the predictors have gaps."""
    for width in (20, 100, 300, 1000):
        rng = np.random.default_rng(0)
        illness = rng.normal(size=(1500, 1))
        X = pd.DataFrame(illness + rng.normal(size=(1500, width))).add_prefix("x")
        X = X.mask((rng.random(X.shape) < 0.4) & (np.arange(width) % 2 == 0))
        t = rng.exponential(np.exp(-0.7 * illness[:, 0]))
        y = pd.DataFrame({"duration": t.clip(max=1), "event": 1 * (t < 1)})
        model, started = make_method(method, 0).fit(X, y), time.process_time()
        model.explain(X[:200], 0.8)
        about = {"part": "explaining", "method": method, "rows": 200, "predictors": width}
        yield about | {"cpu_seconds": round(time.process_time() - started, 2)}


def with_unknowns(model, method, X):
    """The least of three times, for rows with nothing unknown and with more and more."""
    rng, unsure = np.random.default_rng(0), model.unknown_if_blank()
    names = rng.permutation(X.columns)
    half, most = names[: len(names) // 2], names[: len(names) * 3 // 4]
    tasks = {
        "nothing": (model, X),
        "the same half in every row": (model.unknown_if_blank(*half), X.drop(columns=half)),
        "another half in each row": (unsure, _half_blank(X.fillna(0), rng)),
        "three quarters": (model.unknown_if_blank(*most), X.drop(columns=most)),
    }
    seconds = {}
    for unknown, (each, table) in tasks.items():
        call = partial(each.predict_cumulative_incidence, table, [10])
        seconds[unknown] = min(timeit.repeat(call, timer=time.process_time, repeat=3, number=1))
        about = {"part": "unknown", "method": method, "unknown": unknown, "rows": len(X)}
        ratio = round(seconds[unknown] / seconds["nothing"], 1)
        yield about | {"cpu_seconds": round(seconds[unknown], 3), "time_over_nothing": ratio}


def _half_blank(X, rng):
    return X.mask(rng.random(X.shape).argsort(axis=1) < X.shape[1] // 2)


def main() -> None:
    started, rows = time.perf_counter(), []
    cohort, site = Simulator().sample(20_000, seed=0), Simulator().sample(100_000, seed=1)
    for method in ("misscvae", "spline_cox"):
        model = make_method(method, 0).fit(cohort.X, cohort.y)
        with tempfile.TemporaryDirectory() as folder:
            rows += scorers(model, method, site.X.round(3), Path(folder))
        rows += one_model(model.trusting(*site.X), method, site)
        rows += with_unknowns(model, method, site.X[:10_000])
        rows += explaining(method)
    columns = "part method scorer call unknown rows predictors cpu_seconds time_over_nothing"
    store(
        "export",
        pd.DataFrame(rows)[columns.split()],
        [0, 1],
        started,
    )


if __name__ == "__main__":
    main()
