"""One run of a study's notebooks, kept apart from other runs and from whatever its user does."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from misscvae_lite.files import atomic_path, check_writable, scratch_folder, writing

_VARIABLE = "MISSCVAE_RUN"  # in the environment of a run's kernels: that run's folder


def places(file: Path) -> tuple[Path, Path]:
    """Return a study file's private folder and its release.

    private/ and release/ belong to the first study file that was opened in their folder. Any other,
    such as a sensitivity analysis, has folders of its own.
    """
    private = file.parent / "private"
    record = private / "study_file.txt"
    owner = record.read_text(encoding="utf-8") if record.is_file() else "study.yml"
    if not (file.parent / owner).is_file():
        owner = file.name
    if not (file.is_file() and file.samefile(file.parent / owner)):
        return private / "studies" / file.name, file.parent / f"release_{file.stem}"
    if not record.is_file() or record.read_text(encoding="utf-8") != owner:
        with atomic_path(record) as scratch:
            scratch.write_text(owner, encoding="utf-8")
    return private, file.parent / "release"


@dataclass(frozen=True)
class Run:
    """A run's own folder: the study as it began, and what its notebooks release."""

    private: Path
    release: Path
    folder: Path

    @property
    def outputs(self) -> Path:
        return self.folder / "outputs"

    @property
    def opened(self) -> Path:
        """The study as the command opened it. Only the run's own processes read it."""
        return self.folder / "opened"

    @property
    def busy(self) -> Path:
        """It exists while the command is fitting, beside its notebooks."""
        return self.folder / "busy"

    @property
    def export(self) -> Path:
        """Where the exported models go."""
        return self.release.with_name(f"{self.release.name}-export")

    @property
    def environment(self) -> dict[str, str]:
        """What tells a kernel that it belongs to this run, and is one worker among others.

        Threads that wait for work would take the others' cores. A user's own setting holds.
        """
        threads = os.environ.get("OMP_NUM_THREADS", "1")
        return {_VARIABLE: str(self.folder), "OMP_NUM_THREADS": threads}

    def publish(self, release: Path, exact: Path) -> Path:
        """Put a new release, its exact report and any export in place of the last, or change none.

        The last ones are kept in private/, as they may hold a user's own files.
        """
        private = self.private
        public, report, export = self.release, private / "report", self.export
        now = f"{datetime.now():%Y-%m-%d_%H%M%S_%f}"
        earlier = {report: "earlier_reports", public: "earlier_releases", export: "earlier_exports"}
        moves = [(last, private / name / now) for last, name in earlier.items() if last.exists()]
        moves += [(exact, report), (release, public)]
        moves += [(new, export) for new in self.outputs.glob("export")]
        with ExitStack() as undo:
            for source, target in moves:
                target.parent.mkdir(exist_ok=True)
                try:
                    source.rename(target)
                except PermissionError:
                    raise PermissionError(
                        f"{source} cannot be moved, so the last release is still in place. Close "
                        "any of its files that are open, and run the command again."
                    ) from None
                undo.callback(target.rename, source)
            undo.pop_all()
        return public


@contextmanager
def start_run(file: Path) -> Iterator[Run]:
    """Hold a study's folder for one run. The lock ends with the process, however that ends."""
    if not file.is_file():
        raise FileNotFoundError(
            f"{file} is not a file. Give a study file, such as my-study/study.yml."
        )
    private, release = places(file)
    lock = FileLock(private / ".run.lock")
    with writing(private):
        private.mkdir(parents=True, exist_ok=True)
        check_writable(private)
        if not (ignored := private / ".gitignore").exists():  # the study's folder may have none
            ignored.write_text("*\n", encoding="utf-8")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise BlockingIOError(
            f"Another run is in progress in {file.parent}. Wait for it to finish, or stop it."
        ) from None
    try:
        with scratch_folder(private) as folder:
            yield Run(private, release, folder)
    finally:
        lock.release()


def this_run(file: Path) -> Run | None:
    """Return the run of this study file that started this kernel, if one did."""
    folder = Path(os.environ.get(_VARIABLE, ""))
    private, release = places(file)
    run = Run(private, release, folder)
    return run if folder.parent.parent == private and run.opened.is_file() else None
