"""Run the book's experiments through the module's runner, and keep each result as JSON.

An experiment is a dataclass of settings, whose `rests_on` names the parts that have revisions.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from book.experiments.provenance import provenance
from book.experiments.revisions import revisions
from misscvae_lite.keys import key
from misscvae_lite.progress import stage
from misscvae_lite.runner import Job, Runner, tally

Result = dict[str, Any]


def job_key(settings: Any) -> str:
    """What a result depends on: its settings, and the revisions that it rests on."""
    return key(json.dumps([asdict(settings), revisions(settings.rests_on)], sort_keys=True))


def results_of(
    run: Callable[[Any], Result], each: Sequence[Any], cache: Path, runner: Runner
) -> list[Result]:
    """Return the result of `run` for each of the settings, and keep it in `cache`.

    Each result's `made` is the provenance of the run that made it. One that fails gives
    `{"error": message}`, and is tried again by the next call.
    """
    jobs = [Job(cache / f"{job_key(own)}.json", partial(_write, run, own)) for own in each]
    with stage(lambda: f"Experiments: {tally(jobs)}"):
        errors = {job.path: error for job, error in runner.each(jobs) if error}
    return [
        {"error": f"{type(errors[job.path]).__name__}: {errors[job.path]}"}
        if job.path in errors
        else json.loads(job.path.read_text(encoding="utf-8"))
        for job in jobs
    ]


def _write(run: Callable[[Any], Result], settings: Any, _: None, path: Path) -> None:
    if job_key(settings) != path.stem:
        raise ValueError("This worker's checkout has other revisions than the command's.")
    made = provenance()
    path.write_text(json.dumps(run(settings) | {"made": made}), encoding="utf-8")
