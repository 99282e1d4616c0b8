"""Run jobs in parallel, on this machine or a Dask cluster, and keep each result as it arrives.

A job is a dataclass of settings, whose `rests_on` names the parts that have revisions.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from joblib import Parallel, delayed, parallel_config

from book.experiments.provenance import provenance
from book.experiments.revisions import revisions
from misscvae_lite.files import atomic_path
from misscvae_lite.keys import key

Result = dict[str, Any]


def job_key(job: Any) -> str:
    """What a job's result depends on: its settings, and the revisions that it rests on."""
    return key(json.dumps([asdict(job), revisions(job.rests_on)], sort_keys=True))


def run_jobs(
    run: Callable[[Any], Result],
    jobs: Sequence[Any],
    cache: Path,
    n_at_once: int = -1,
    scheduler: str | None = None,
    progress: bool = True,
) -> list[Result]:
    """Return each job's result, running only those that `cache` does not hold.

    Each result's `made` is the provenance of the run that made it. A job that fails gives
    `{"error": message}`, and is tried again by the next call.
    """
    paths = [cache / f"{job_key(job)}.json" for job in jobs]
    results = {path: json.loads(path.read_text("utf-8")) for path in paths if path.exists()}
    waiting = {path: job for path, job in zip(paths, jobs, strict=True) if path not in results}
    if waiting:
        with _workers(scheduler):
            parallel = Parallel(n_at_once, return_as="generator_unordered", batch_size=1)
            attempts = parallel(delayed(_attempt)(run, *item) for item in waiting.items())
            if progress:
                from tqdm import tqdm  # which a downloaded chapter does without

                attempts = tqdm(attempts, total=len(waiting), unit=" cells")
            for path, result in attempts:
                if "error" not in result:
                    with atomic_path(path) as scratch:
                        scratch.write_text(json.dumps(result), encoding="utf-8")
                results[path] = result
    return [results[path] for path in paths]


def _attempt(run: Callable[[Any], Result], path: Path, job: Any) -> tuple[Path, Result]:
    if job_key(job) != path.stem:
        return path, {"error": "This worker's checkout has other revisions than the command's."}
    try:
        made = provenance()
        return path, run(job) | {"made": made}
    except Exception as error:
        return path, {"error": f"{type(error).__name__}: {error}"}


@contextmanager
def _workers(scheduler: str | None) -> Iterator[None]:
    if scheduler is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("A scheduler needs Dask: pip install 'dask[distributed]'") from error
    with Client(scheduler), parallel_config(backend="dask"):
        yield
