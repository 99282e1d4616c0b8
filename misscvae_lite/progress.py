"""Show that a long stage is alive, and how far it has come."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from threading import Event, Thread
from typing import TextIO

from tqdm import tqdm

QUIET = 3  # seconds, for which a stage shows nothing on a terminal
LOG_EVERY = 10  # seconds between two lines, where they go to a log and not to a terminal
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
    started, ended = time.monotonic(), Event()

    def status() -> str:
        return f"{_stages[-1]()} [{tqdm.format_interval(time.monotonic() - started)}]"

    def on_a_terminal() -> None:
        if not ended.wait(QUIET):
            with tqdm(desc=status(), bar_format="{desc}", leave=False) as line:
                while not ended.wait(1):
                    line.set_description_str(status())

    def in_a_log() -> None:
        while sys.stderr and not ended.wait(LOG_EVERY):
            say(status(), sys.stderr)

    is_terminal = sys.stderr and sys.stderr.isatty()
    (ticker := Thread(target=on_a_terminal if is_terminal else in_a_log, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        ticker.join()


def say(text: str, file: TextIO | None = None) -> None:
    """Print a line, clear of any progress that is being shown."""
    tqdm.write(text, file)
    (file or sys.stdout).flush()
