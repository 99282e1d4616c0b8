"""Show that a long stage is alive, and how far it has come."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from threading import Event, Thread
from typing import TextIO

from tqdm import tqdm

QUIET = 3  # seconds, for which a stage shows nothing
LOG_EVERY = 5  # seconds between two reports, where they go to a log and not to a terminal
_stages: list[Callable[[], str]] = []  # those that are under way, the innermost last


@contextmanager
def stage(status: str | Callable[[], str]) -> Iterator[None]:
    """Keep a line on standard error up to date, with the `status` and the time so far.

    A stage within another borrows its line.
    """
    _stages.append(describe := status if callable(status) else lambda: status)
    try:
        with _line() if len(_stages) == 1 else nullcontext():
            yield
    finally:
        _stages.remove(describe)


@contextmanager
def _line() -> Iterator[None]:
    every, ended = 1 if sys.stderr and sys.stderr.isatty() else LOG_EVERY, Event()

    def tick() -> None:
        while not ended.wait(every):
            line.set_description_str(_stages[-1](), refresh=False)
            line.update()

    layout = "{desc} [{elapsed}]"
    with tqdm(desc=_stages[-1](), bar_format=layout, delay=QUIET, miniters=0, leave=False) as line:
        ticker = Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            ended.set()
            ticker.join()


def say(text: str, file: TextIO | None = None) -> None:
    """Print a line, clear of any progress that is being shown."""
    tqdm.write(text, file)
    (file or sys.stdout).flush()
