"""Run jobs side by side, on this machine or a Dask cluster, and keep each result as it arrives.

A job writes one file or folder, whose name holds a key of all that the result rests on. It is done
once that exists, so an interrupted run resumes. It is locked while it runs, so several processes
can share a list of jobs and repeat none.
"""

import logging
import os
import signal
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Lock, Thread
from typing import Any, TypeVar

import cloudpickle
import joblib
import psutil
from filelock import FileLock, Timeout

from misscvae_lite.files import atomic_path, scratch_folder
from misscvae_lite.keys import code_key
from misscvae_lite.memory import GB, free_memory, give_back
from misscvae_lite.progress import stage

PROCESS_MEMORY = 0.3 * GB  # of a worker that has loaded the libraries
WORTH_A_WORKER = 5  # seconds of work, which is about what a worker takes to start
IDLE_SECONDS = 30  # after which a worker ends, and gives its memory back
CLUSTER_SECONDS = 600  # to wait for a cluster's first worker
T = TypeVar("T")
R = TypeVar("R")
_ONE_AT_A_TIME = Lock()  # a fit sets process-wide options, and a Dask worker may have threads


@dataclass(frozen=True, eq=False)
class Job:
    """One piece of work.

    Attributes:
        path: Where its result is kept.
        write: Given what the jobs share, and a path, it writes the result there.
        seconds, memory: Roughly what it needs, the memory in bytes.
    """

    path: Path
    write: Callable[[Any, Path], object]
    seconds: float = WORTH_A_WORKER
    memory: float = 0

    def do(self, shared: Any, may_wait: bool = True) -> None:
        """Make the result here and now, unless it exists. Wait if another process is making it."""
        if self.path.exists():
            return
        lock = self.path.with_name(f".{self.path.name}.lock")
        with FileLock(lock, timeout=-1 if may_wait else 0):
            if not self.path.exists():
                with atomic_path(self.path) as scratch:
                    self.write(shared, scratch)
        with suppress(OSError):
            lock.unlink()
        give_back()


#: A job that has ended, with what stopped it if it failed.
Ended = tuple[Job, Exception | None]


@dataclass(frozen=True)
class Runner:
    """Where jobs run. No result depends on it.

    Attributes:
        workers: How many jobs may run at once here. None is as many as cores and memory allow.
        scheduler: The address of a Dask scheduler, whose workers then run the jobs instead.
        busy: While this file exists, another process has all the workers but one.
    """

    workers: int | None = None
    scheduler: str | None = None
    busy: Path | None = None

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise ValueError(f"--jobs must be at least 1, not {self.workers}.")
        if self.workers and self.scheduler is not None:
            raise ValueError(
                "Give --jobs or --scheduler, but not both: a cluster has its own size."
            )

    def run(self, jobs: Sequence[Job], shared: Any = None, title: str | None = None) -> None:
        """Do the jobs that are not done, and stop at the first to fail.

        A `title` shows progress, unless there is another process to show it.
        """
        is_shown = title and self.busy is None
        progress = stage(lambda: f"{title}: {tally(jobs)}") if is_shown else nullcontext()
        with progress, closing(self.each(jobs, shared)) as ended:
            for _, error in ended:
                if error:
                    raise error

    def each(self, jobs: Sequence[Job], shared: Any = None) -> Generator[Ended, None, None]:
        """Do the jobs that are not done, and yield each as it ends. Close it to stop early."""
        distinct = {job.path: job for job in jobs if not job.path.exists()}
        waiting, put_off = deque(distinct.values()), set[Job]()
        while waiting and self._has_one_worker(waiting):
            job = waiting.popleft()
            error = _attempt(job, shared, may_wait=job in put_off)
            if isinstance(error, Timeout):  # another process has it, so do the others first
                put_off.add(job)
                waiting.append(job)
            else:
                yield job, error
        if not waiting:
            return
        # Every worker maps this one file into its memory, so none needs a copy of the arrays.
        with scratch_folder(waiting[0].path.parent, private=True) as folder:
            joblib.dump(shared, file := folder / "shared")
            if self.scheduler is not None:
                yield from self._on_the_cluster(list(waiting), file)
            else:
                yield from _on_workers(list(waiting), file, self.how_many(waiting))

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> list[R]:
        """Return `function` of each item, on as many threads as there are idle workers."""
        with ThreadPoolExecutor(1 if self._is_busy else self.workers or 1) as threads:
            results = list(threads.map(function, items))
        give_back()  # each thread had a heap of its own
        return results

    def how_many(self, jobs: Sequence[Job]) -> int:
        """How many of these jobs run at once on this machine."""
        if self.workers:
            return max(1, min(self.workers, len(jobs)))
        each = PROCESS_MEMORY + max((job.memory for job in jobs), default=0)
        worthwhile = sum(job.seconds for job in jobs) / WORTH_A_WORKER
        return max(1, int(min(joblib.cpu_count(), len(jobs), free_memory() / each, worthwhile)))

    def _has_one_worker(self, jobs: Sequence[Job]) -> bool:
        return self.scheduler is None and (self._is_busy or self.how_many(jobs) == 1)

    @property
    def _is_busy(self) -> bool:
        return self.busy is not None and self.busy.exists()

    def _on_the_cluster(self, jobs: list[Job], shared: Path) -> Iterator[Ended]:
        """Dask gives a killed worker's job to another."""
        with self._client() as client:
            from distributed import as_completed

            code = _own_code()
            sent = {
                client.submit(_remote, cloudpickle.dumps(job), shared, code, pure=False): job
                for job in jobs
            }
            for future in as_completed(sent, loop=client.loop):
                yield sent[future], _outcome(future)

    @contextmanager
    def _client(self) -> Iterator[Any]:
        try:
            from distributed import Client
            from distributed.comm import get_address_host_port
        except ImportError:
            raise ValueError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
        for name in "distributed", "distributed.client":  # our errors say what these would
            logging.getLogger(name).setLevel(logging.CRITICAL)
        where = f"--scheduler: the Dask scheduler at '{self.scheduler}'"
        try:
            # Given no address Dask would start a cluster, and given a malformed one, never exit.
            get_address_host_port(self.scheduler or "")
            client = Client(self.scheduler, timeout=20, set_as_default=False)
        except (OSError, ValueError):
            raise OSError(
                f"{where} does not answer. Start one with `dask scheduler`, and give the address "
                "that it prints, such as tcp://node1:8786."
            ) from None
        with client:
            try:
                client.wait_for_workers(1, timeout=CLUSTER_SECONDS)
            except TimeoutError:
                raise OSError(f"{where} has no workers. Start some with `dask worker`.") from None
            yield client

    def cluster_size(self) -> int:
        """Stop unless the cluster answers, and return how many workers it has now."""
        with stage("Waiting for the cluster"), self._client() as client:
            return len(client.nthreads())


def tally(jobs: Sequence[Job]) -> str:
    return f"{sum(job.path.exists() for job in jobs)} of {len(jobs)} done"


def _on_workers(jobs: list[Job], shared: Path, n_workers: int) -> Iterator[Ended]:
    """If a worker is killed, as for want of memory, go on with half as many."""
    waiting = dict(enumerate(jobs))
    while waiting:
        with joblib.parallel_config(
            "loky",
            inner_max_num_threads=1,
            idle_worker_timeout=IDLE_SECONDS,
            initializer=_end_with,
            initargs=(os.getpid(),),
        ):
            pool = joblib.Parallel(
                max(2, n_workers),  # with 1, joblib would use this process
                return_as="generator_unordered",
                batch_size=1,
                max_nbytes=None,
            )
        batch = list(waiting.items())[: None if n_workers > 1 else 1]
        ended = pool(
            joblib.delayed(_numbered)(number, cloudpickle.dumps(job), shared)
            for number, job in batch
        )
        try:
            for number, error in ended:
                yield waiting.pop(number), error
        except BrokenProcessPool:
            if n_workers == 1:
                raise OSError(
                    "A worker was killed, most likely for want of memory. Finished fits are kept. "
                    "Close other programs or ask for more memory, and run the command again."
                ) from None
            n_workers //= 2
            warnings.warn(
                f"A worker was killed, most likely for want of memory. Going on with {n_workers}.",
                stacklevel=1,
            )
        finally:
            with warnings.catch_warnings(action="ignore"):  # that unfinished jobs are cancelled
                ended.close()


def _attempt(job: Job, shared: Any, may_wait: bool = True) -> Exception | None:
    try:
        job.do(shared, may_wait)
    except Exception as error:
        return error
    return None


def _receive(packed: bytes, shared: Path) -> Exception | None:
    """Unpack a job and do it. Were Dask to unpack one and fail, it would wait for ever."""
    try:
        job = cloudpickle.loads(packed)
    except Exception as error:
        return ValueError(
            f"A worker could not load a job's code ({error}). Install that module where every "
            "worker finds it, or give --jobs 1."
        )
    return _attempt(job, joblib.load(shared, mmap_mode="c"))


def _numbered(number: int, packed: bytes, shared: Path) -> tuple[int, Exception | None]:
    return number, _receive(packed, shared)


def _remote(packed: bytes, shared: Path, code: str) -> Exception | None:
    """Do a job on a cluster's worker, if it has the command's files and code."""
    if not shared.exists():
        return OSError(
            f"--scheduler: a worker cannot read {shared.parents[2]}. Keep that folder on a disk "
            "that every worker sees under the same path, and start the workers under your account."
        )
    if code != _own_code():
        return ValueError(
            "--scheduler: a worker has another version of misscvae-lite, or of a numerical "
            "library. Start the workers again, from the same environment as this command."
        )
    with _ONE_AT_A_TIME:
        return _receive(packed, shared)


def _outcome(future: Any) -> Exception | None:
    """What stopped a job on the cluster, whether its own error or the cluster's."""
    try:
        error: Exception | None = future.result()
    except (OSError, CancelledError):
        cause = "the scheduler has gone. Start it again"
    except Exception as failure:
        cause = (
            f"the cluster could not run a job ({str(failure).partition('. ')[0]}). Check that its "
            "workers have enough memory, and this package"
        )
    else:
        return error
    return OSError(f"--scheduler: {cause}. Finished jobs are kept, and the same command resumes.")


@cache
def _own_code() -> str:
    return code_key(".")


def _end_with(parent: int) -> None:
    """Make this worker end when the process that started it does, even if that is killed."""

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(parent)
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent answers Ctrl-C, and ends its workers
    Thread(target=watch, daemon=True).start()
