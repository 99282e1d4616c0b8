"""Put the stored benchmarks into the page on speed, where it says `<!-- benchmark_NAME -->`."""

import json
import re
from pathlib import Path

import pandas as pd

#: A stored name that is not listed here is shown as it is, with spaces for underscores.
WORDS = {
    "misscvae": "MissCVAE (default)",
    "joint_training": "Joint training",
    "logistic_hazard": "LogisticHazard",
    "misscvae_lite": "ours",
    "concordance_td": "concordance",
    "c_index with censoring_covariates": "Uno's C, weights given the predictors",
    "integrated_brier_score": "IBS",
    "integrated_brier_score with censoring_covariates": "IBS, weights given the predictors",
    "negative_log_likelihood": "NLL",
    "integrated_nbll": "INBLL",
    "python": "Python",
    "spline_cox": "Spline Cox",
    "predict_interval": "predict_interval",
    "scan": "bare scan",
    "columns": "Predictors",
    "cpu_seconds": "CPU seconds",
    "cpu_seconds_over_peer": "CPU time over the peer's",
    "cpu_seconds_over_scan": "CPU time over the scan's",
    "unknown": "What is unknown",
    "time_over_nothing": "CPU time over that with nothing unknown",
    "seconds_over_scan": "Elapsed time over the scan's",
    "seconds": "Elapsed seconds",
    "peak_gb": "Peak GB",
    "free_gb": "GB free at the start",
    "disk_gb": "GB written to disk",
    "run": "`run`",
    "validate --update": "`validate --update`",
    "peer_seconds": "R's six fits, seconds",
    "time_over_peer": "Time over R's",
    "ise": "ISE",
    "excess_error_over_peer": "ISE above the floor, over the peer's",
    "floor": "ISE of the floor",
}
#: A column, and the peer's name in it.
PEERS = {"method": "logistic_hazard", "library": "pycox", "scorer": "python"}
SIZES, SCORES = ("rows", "columns", "people", "predictors"), ("ise", "floor", "value")


def _words(name: str) -> str:
    return WORDS.get(name, name.replace("_", " "))


def _cells(values: pd.Series) -> pd.Series:
    if values.dtype.kind not in "if":
        return values.map(_words, na_action="ignore").fillna("–")
    digits = 0 if (values.dropna() % 1 == 0).all() else 4 if values.name in SCORES else 2
    return values.map(lambda value: "–" if pd.isna(value) else f"{value:,.{digits}f}")


def summary(runs: pd.DataFrame) -> pd.DataFrame:
    """Average the runs over seeds, with their labels first, and add the time over a peer's."""
    runs = runs.dropna(axis=1, how="all").drop(columns=["part", "seed"], errors="ignore")
    labels = [*runs.select_dtypes(exclude="number"), *(size for size in SIZES if size in runs)]
    means = runs.groupby(labels, sort=False, dropna=False).mean().reset_index()
    for column, peer in PEERS.items():
        if column in means and (means[column] == peer).any():
            same = [means[label] for label in labels if label != column]
            peers = means["cpu_seconds"].where(means[column] == peer).groupby(same).transform("max")
            means.insert(len(labels), "cpu_seconds_over_peer", means["cpu_seconds"] / peers)
    return means


def _markdown(table: pd.DataFrame) -> str:
    numeric = table.select_dtypes("number")
    rows = [
        [heading[0].upper() + heading[1:] for heading in map(_words, table)],
        ["--:" if column in numeric else "---" for column in table],
        *table.apply(_cells).itertuples(index=False),
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def tables(path: Path) -> str:
    """One benchmark as Markdown: a table for each of its parts, then where it came from."""
    runs = pd.read_csv(path)
    parts = [part for _, part in runs.groupby("part", sort=False)] if "part" in runs else [runs]
    about = json.loads(path.with_suffix(".json").read_text(encoding="utf-8"))
    seeds = ("seeds " if len(about["seeds"]) > 1 else "seed ") + ", ".join(map(str, about["seeds"]))
    origin = (
        f"**Stored run** of `python -m {path.stem.replace('benchmark_', 'benchmarks.')}` at "
        f"commit `{about['commit']}`, with {seeds}, on {about['hardware']}."
    )
    return "\n\n".join([*(_markdown(summary(part)) for part in parts), origin])


def with_tables(page: str, results: Path) -> str:
    """The text of a page, with each marker replaced by its benchmark."""
    return re.sub(r"<!-- (benchmark_\w+) -->", lambda m: tables(results / f"{m[1]}.csv"), page)
