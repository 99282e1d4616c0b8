"""Roughly what time and memory a study needs, and how many fits can run at once.

The figures are those of the benchmark of a whole study, on the machine that speed.md names. Each is
for one person and one entry of their encoded record: a number, a level or an indicator.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import joblib
import pandas as pd
import psutil

from misscvae_lite.memory import GB, free_memory
from misscvae_lite.runner import PROCESS_MEMORY, Job, Runner


class Cost(NamedTuple):
    """The fixed seconds of a task, and its seconds and bytes for each person and entry."""

    fixed: float
    seconds: float
    memory: float

    def of(self, people: int, entries: int, causes: int = 1) -> tuple[float, float]:
        """The seconds and the bytes. Further causes share some of the work."""
        size = people * (entries + OUTCOME_ENTRIES)
        return (self.fixed + self.seconds * size) * (1 + causes) / 2, self.memory * size


OUTCOME_ENTRIES = 15  # what a person costs however few predictors there are
DEFAULT_FIT = Cost(0.8, 3e-7, 11)
COX_FIT = Cost(0.4, 1.5e-7, 11)
OTHER_FIT = Cost(5, 5e-6, 25)  # networks that are trained one after another, and imputation
PREDICTION = Cost(0.1, 1e-7, 4)
#: The notebooks' own work, for each person and set of predictions.
SCORING_SECONDS, SCORING_MEMORY, HELD_MEMORY = 2e-5, 600, 80
FIXED_SECONDS = 12
DOUBT = 1.25  # a run stops only if it would not fit even were the estimate so much too high


def cost_of_fit(method: str) -> Cost:
    if method == "misscvae":
        return DEFAULT_FIT
    return COX_FIT if method.endswith("cox") and "mice" not in method else OTHER_FIT


def count_entries(X: pd.DataFrame) -> int:
    levels = [len(X[name].cat.categories) - 1 for name in X if X[name].dtype == "category"]
    return len(X.columns) + sum(levels) + sum(X[name].hasnans for name in X)


def settle(runner: Runner, jobs: Sequence[Job], people: int, scored: int) -> tuple[Runner, str]:
    """Choose how many jobs run at once, and say what the run will need, or stop if it cannot fit.

    Args:
        jobs: All that the notebooks will ask for.
        scored: How many sets of predictions they will score.
    """
    waiting = [job for job in jobs if not job.path.exists()]
    held, free = psutil.Process().memory_info().rss, free_memory()
    largest = _largest(waiting) if runner.scheduler is None else 0

    def more_memory(workers: int) -> float:
        """The notebooks' process is one worker, and this process is the second."""
        notebooks = people * scored * HELD_MEMORY + max(largest, people * SCORING_MEMORY)
        others = (workers - 1) * (largest + PROCESS_MEMORY * (workers > 2))
        return PROCESS_MEMORY + notebooks + others

    cores = joblib.cpu_count()
    most = 1 if runner.scheduler is not None else runner.workers or cores
    most = max(1, min(most, 1 + len(waiting)))
    fitting = max((n for n in range(1, most + 1) if more_memory(n) <= free), default=1)
    workers = most if runner.workers else fitting
    if more_memory(workers) > DOUBT * free:
        need, have = held + more_memory(workers), held + free
        if more_memory(1) <= DOUBT * free:
            raise OSError(
                f"With --jobs {runner.workers} the study needs about {_gb(need)} of memory, and "
                f"{_gb(have)} is free. Give --jobs {min(fitting, cores)}, or leave the option out."
            )
        share = free / more_memory(1)
        raise OSError(
            f"A study of these {people:,} people needs about {_gb(held + more_memory(1))} of "
            f"memory, even one fit at a time, and {_gb(have)} is free. Close other programs, ask "
            "for a machine with more, or use fewer predictors. Otherwise take a random sample of "
            f"the people: about {float(f'{0.9 * share * people:.1g}'):,.0f} would fit."
        )

    where = "with one worker" if workers == 1 else f"with {workers} workers"
    where += ", as memory holds no more" * (workers < most)
    where += ", which is more than the cores" * (workers > cores)
    at_once = min(workers, cores)
    fits, scoring = sum(job.seconds for job in waiting), people * scored * SCORING_SECONDS
    longest = max((job.seconds for job in waiting), default=0)
    if runner.scheduler is None:
        seconds = max((fits + scoring) / at_once, scoring + longest * (at_once > 1))
        runner = replace(runner, workers=workers)
    else:
        where = f"on the cluster, whose workers each need {_gb(PROCESS_MEMORY + _largest(waiting))}"
        seconds = scoring + max(fits / runner.cluster_size(), longest)
    kept = f" ({len(jobs) - len(waiting)} already done)" if 0 < len(waiting) < len(jobs) else ""
    work = f"{len(waiting)} jobs to run{kept}, {where}" if waiting else "no fit to run"
    return runner, (
        f"{people:,} people, and {work}. That should take roughly "
        f"{_in_words(FIXED_SECONDS + seconds)} and {_gb(held + more_memory(workers))} of memory."
    )


def _largest(jobs: Sequence[Job]) -> float:
    return max((job.memory for job in jobs), default=0)


def _gb(size: float) -> str:
    return f"{size / GB:,.{1 if size < 10 * GB else 0}f} GB"


def _in_words(seconds: float) -> str:
    if seconds < 45:
        return "half a minute"
    if seconds < 90:
        return "a minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 5400 else f"{seconds / 3600:.0f} hours"
