"""Scratch folders, and writing a file so that a crash never leaves half of it behind."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = ".misscvae-"


@contextmanager
def scratch_folder(parent: Path, private: bool = False) -> Iterator[Path]:
    """Yield an empty folder, hidden inside `parent`, and remove it afterwards.

    A lock beside it is held for as long as it is in use, so the next call can remove what a killed
    process left. Unless it is `private`, it has the parent's ordinary permissions: on Windows, a
    file moved out of a private folder stays so, and an output checker could not open it.
    """
    remove_abandoned(parent)
    folder = parent / f"{_PREFIX}{secrets.token_hex(4)}"
    lock = Path(f"{folder}.lock")
    with ExitStack() as afterwards:
        parent.mkdir(parents=True, exist_ok=True)
        # Windows cannot remove a file that is mapped, so the lock stays for the next call to see.
        afterwards.callback(lambda: None if folder.exists() else _unlink(lock))
        afterwards.enter_context(FileLock(lock))
        folder.mkdir(mode=0o700 if private else 0o777)
        afterwards.callback(shutil.rmtree, folder, ignore_errors=True)
        (folder / ".gitignore").write_text("*\n", encoding="utf-8")
        (folder / "files").mkdir()
        yield folder / "files"


def remove_abandoned(parent: Path) -> None:
    """Remove the scratch folders of killed processes. A process's locks end when it does."""
    with suppress(OSError):  # the parent may not be readable
        for lock in list(parent.glob(f"{_PREFIX}*.lock")):
            with suppress(OSError):  # held by a live process, or another user's
                if lock.with_suffix("").is_dir():
                    with FileLock(lock, timeout=0):
                        shutil.rmtree(lock.with_suffix(""))
                    _unlink(lock)


def _unlink(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def writing(target: Path) -> Iterator[None]:
    """Name the output, and the cause, where the system refuses to write it."""
    try:
        yield
    except OSError as error:
        if error.errno is None:  # it is worded already
            raise
        cause = os.strerror(error.errno).lower()
        remedy = "Close it if it is open in another program, free some room, or write elsewhere."
        blocking = [place for place in (target, *target.parents) if place.is_file()]
        if blocking and isinstance(error, FileExistsError | NotADirectoryError):
            cause, remedy = f"{blocking[0]} is a file, and no folder", "Choose another place."
        raise type(error)(f"Cannot write to {target}: {cause}. {remedy}") from error


def check_writable(target: Path) -> None:
    """Stop before long work if a file or folder could not be written. Nothing is created."""
    places = [target] * target.is_dir() + list(target.absolute().parents)
    with writing(target), scratch_folder(next(place for place in places if place.exists())):
        pass


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a scratch path of the same name, and move it to `path` if the block succeeds."""
    target = Path(path)
    if target.is_dir():
        raise IsADirectoryError(f"{target} is a folder. Give the name of a file to write.")
    with writing(target), scratch_folder(target.parent) as folder:
        yield folder / target.name
        (folder / target.name).replace(target)
