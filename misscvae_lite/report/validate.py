"""`misscvae validate`: score a saved model in another cohort, and write what may leave."""

import os
from pathlib import Path

from misscvae_lite.baselines import load_model
from misscvae_lite.model.saving import check_target
from misscvae_lite.refusals import in_file
from misscvae_lite.report.run import WORKSPACE, prepare, release
from misscvae_lite.runner import Runner
from misscvae_lite.study.design import EXISTING_RISKS
from misscvae_lite.study.execute import Kernel
from misscvae_lite.study.pairs import ON_REQUEST, TEMPLATES, read_notebook
from misscvae_lite.study.runs import start_run


def validate_model(
    model_folder: str | os.PathLike[str] | None,
    study_file: str | os.PathLike[str],
    recalibrate: str | os.PathLike[str] | None = None,
    update: str | os.PathLike[str] | None = None,
    refit: str | os.PathLike[str] | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Path:
    """Validate a saved model, which is left as it is, and return the path of the report.

    It writes release/ and private/ beside the study file, whose own notebooks it does not run.

    Args:
        model_folder: With None, only the study's columns of existing risks are scored.
        recalibrate: A folder for a copy of the model, recalibrated at the last horizon.
        update: A folder for a copy of the model, updated with everyone's outcomes.
        refit: A folder for a new model of the same predictors, fitted to the people who are scored.
        jobs, scheduler: Where the remedies are cross-validated, as for `run_study`.
    """
    runner, changed = Runner(jobs, scheduler), {}
    model, file = model_folder and Path(model_folder).resolve(), Path(study_file).resolve()
    wanted = {"--recalibrate": recalibrate, "--update": update, "--refit": refit}
    copies = {option: Path(folder).resolve() for option, folder in wanted.items() if folder}
    if model:
        load_model(model)  # a wrong folder is named before a cohort is built
        _check_places(Path(model), file, copies)
    elif copies:
        raise ValueError(f"{min(copies)} needs a saved model. Name one before the study file.")
    with start_run(file) as run, Kernel(run.private, run.environment, WORKSPACE) as kernel:
        study = prepare(run, file, runner, [], Path(model) if model else EXISTING_RISKS)
        if study.other_habits:
            print(
                f"Note: Testing habits differ from training for: {'; '.join(study.other_habits)}."
            )

        def make_copies() -> None:
            makers = [study.recalibrated, study.updated, study.refitted]
            for option, make in zip(wanted, makers, strict=True):
                if option in copies:
                    with in_file(option):
                        changed[copies[option]] = make()

        templates = TEMPLATES[:3]  # the fourth is for a new model
        templates += [ON_REQUEST["later"]] if study.consultations else []
        notebooks = {template.stem: read_notebook(template) for template in templates}
        report = release(run, study, kernel, notebooks, str(file), make_copies)
        for output in study.released():
            if output["title"] == "Advice":
                print(f"Advice for {output['caption']}")
    for folder, copy in changed.items():
        copy.save(folder)
        what = f"a copy, {copy.changes_[-1]}," if copy.changes_ else "a new model"
        print(f"Saved {what} in {folder}")
    return report


def _check_places(model: Path, file: Path, copies: dict[str, Path]) -> None:
    """Refuse folders where validating would change the model, or a model would be released."""
    study = file.parent
    names = "release", f"release_{file.stem}"
    releases = [study / f"{name}{ending}" for name in names for ending in ("", "-export")]
    if study.is_relative_to(model) or any(map(model.is_relative_to, releases)):
        raise ValueError(
            f"Validating writes in {study}, which would change {model}. Keep the model in a folder "
            "of its own, outside release/."
        )
    if len(set(copies.values())) < len(copies):
        raise ValueError(f"Two of {', '.join(copies)} name one folder. Give each its own.")
    for option, copy in copies.items():
        if any(map(copy.is_relative_to, [model, *releases])):
            raise ValueError(
                f"{option}: {copy} is in the model's own folder or in release/. Give another, "
                f"such as {study / 'private' / 'copy'}."
            )
        check_target(copy)
