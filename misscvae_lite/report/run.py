"""`misscvae run`: execute a study's own notebooks, then write what may leave."""

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nbformat import NotebookNode

from misscvae_lite.cprd.study import load_study
from misscvae_lite.data.names import plain
from misscvae_lite.data.small_groups import pooling_note
from misscvae_lite.importing import import_for_good
from misscvae_lite.progress import say, stage
from misscvae_lite.runner import Job, Runner
from misscvae_lite.study import needs
from misscvae_lite.study.execute import Kernel
from misscvae_lite.study.pairs import ON_REQUEST, notebooks_in_step, read_notebook, write_notebooks
from misscvae_lite.study.runs import Run, start_run
from misscvae_lite.study.together import work_together
from misscvae_lite.study.upgrade import check_notebooks, upgrade_notebooks, upgrade_study_file

if TYPE_CHECKING:
    from misscvae_lite.report.workspace import Workspace

WORKSPACE = "misscvae_lite.report.workspace"  # slow to import, so a kernel does that meanwhile


def run_study(
    path: str | os.PathLike[str], jobs: int | None = None, scheduler: str | None = None
) -> Path:
    """Run the notebooks beside a study file, and return the path of the report.

    release/ changes only when a run finishes. The cohort and each fitted fold are kept in
    private/, so a second run, after an interruption or an edit, repeats only what has changed.

    Args:
        jobs: How many fits may run at once. By default, as many as the cores and memory allow.
        scheduler: The address of a Dask scheduler, whose workers then make the fits.
    """
    file, runner = Path(path).resolve(), Runner(jobs, scheduler)
    folder = file.parent / "notebooks"
    with start_run(file) as run:
        upgrade_notebooks(folder, run.private)
        if not notebooks_in_step(folder):
            write_notebooks(folder)
            say(f"Wrote the templates to {folder}. They are yours to edit.")
        if absent := [path for path in requested(file) if not (folder / path.name).exists()]:
            write_notebooks(folder, absent)
            say(f"Added {' and '.join(path.name for path in absent)} to {folder}.")
        notebooks = {path.stem: read_notebook(path) for path in notebooks_in_step(folder)}
        with Kernel(folder, run.environment, WORKSPACE) as kernel:
            study = prepare(run, file, runner, notebooks)
            check_notebooks(folder, notebooks, study.cohort.weight, study.analysis.at_most)
            return release(run, study, kernel, notebooks, f"../{file.name}")


def requested(file: Path) -> list[Path]:
    """Return the further templates that a study file's `analysis:` asks for."""
    asked = {plain(key) for key, value in load_study(file).analysis.items() if value}
    return [template for key, template in ON_REQUEST.items() if plain(key) in asked]


def prepare(
    run: Run, file: Path, runner: Runner, names: Collection[str], model: Path | str | None = None
) -> "Workspace":
    """Open and check a study before any long work, and say what its user should know.

    Args:
        names: Of the notebooks that will run.
    """
    import_for_good(WORKSPACE)
    from misscvae_lite.report.workspace import Workspace

    upgrade_study_file(file, run.private)
    say("Preparing the cohort")
    with stage("Preparing the cohort"):
        study = Workspace(file, model=model)
        jobs, _ = _work(study, names)
    runner = study.runner if runner == Runner() else runner
    runner, estimate = needs.settle(runner, jobs, len(study.cohort.table), study.sets_of_risks)
    del jobs, _  # which hold the cohort that `join` lets go
    say(estimate)
    with stage("Checking the cohort"):
        study.check()
        study.join(run, replace(runner, busy=run.busy))
    for note in [*study.cohort.notes, *study.notes]:
        say(f"Note: {note}")
    if len(study.pooled):
        say(f"Note: {pooling_note(study.pooled, study.rules.least)}")
    return study


def _work(study: "Workspace", names: Collection[str]) -> tuple[list[Job], Any]:
    """The jobs that these templates ask for. Any other notebook's are done when it asks."""
    folds = any(name in names for name in ("02_comparison", "03_calibration"))
    return study.work(folds, final="04_model" in names)


def release(
    run: Run,
    study: "Workspace",
    kernel: Kernel,
    notebooks: Mapping[str, NotebookNode],
    study_file: str,
    besides: Callable[[], None] = lambda: None,
) -> Path:
    """Execute the notebooks, put what they released in release/, and return the report's path.

    Args:
        besides: Other work, which must succeed if anything is to be released.
    """
    from misscvae_lite.report.release import write_release

    def execute() -> None:
        for name, notebook in notebooks.items():
            say(f"Running {name}")
            kernel.execute(notebook, executed / f"{name}.ipynb", {"study_file": study_file})

    results = [*study.private.glob("scores_*.csv"), *study.private.glob("predictions.csv")]
    before = {path: path.stat().st_mtime_ns for path in results}
    executed = run.private / "notebooks"
    for stale in executed.glob("*.ipynb"):
        stale.unlink()
    work_together(kernel, execute, study.runner, *_work(study, notebooks), besides)
    public, exact = run.folder / "release", run.folder / "report"
    with stage("Writing the report"):
        write_release(study, public, exact)
    exported = sorted(folder.name for folder in run.outputs.glob("export/*"))
    report = run.publish(public, exact) / "index.html"
    for reason in study.held_back():
        say(f"Note: {reason}")
    if exported:
        say(f"Exported {' and '.join(exported)} to {run.export}")
    for path, written in before.items():
        if path.exists() and path.stat().st_mtime_ns == written:
            path.unlink()  # it belongs to an earlier release
    return report
