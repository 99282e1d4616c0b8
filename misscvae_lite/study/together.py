"""Execute a run's notebooks while this process fits what they will ask for.

The notebooks' kernel is one of the run's workers. It does any job that it needs and that nobody has
started, so it never idles, and the other workers fit the final models while it scores the folds.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from typing import Any

from misscvae_lite.memory import give_back
from misscvae_lite.progress import stage
from misscvae_lite.runner import Job, Runner, tally
from misscvae_lite.study.execute import Kernel


def work_together(
    kernel: Kernel,
    notebooks: Callable[[], None],
    runner: Runner,
    jobs: Sequence[Job],
    shared: Any,
    besides: Callable[[], None],
) -> None:
    """Return when the `notebooks` have run, and stop the kernel if anything else fails.

    Args:
        runner: As the notebooks have it, with the workers of the whole run.
        besides: What else this process must do. It comes first, while the notebooks hold least.
    """

    def status() -> str:
        fits = f"; jobs: {tally(jobs)}" if jobs else ""
        return f"{kernel.place or 'Starting'}{fits}"

    assert runner.busy
    if runner.scheduler is not None:
        with stage(lambda: f"Jobs on the cluster: {tally(jobs)}"):
            runner.run(jobs, shared)
    others = (runner.workers or 1) - 1
    with stage(status), ThreadPoolExecutor(1) as thread:
        if not others:
            besides()
        runner.busy.touch()
        running = thread.submit(notebooks)
        try:
            if others:
                besides()
                give_back()
                _work_ahead(Runner(others), jobs, shared, running)
            runner.busy.unlink()
            running.result()
        except BaseException:
            kernel.kill()
            raise


def _work_ahead(runner: Runner, jobs: Sequence[Job], shared: Any, running: Future[None]) -> None:
    """A job that fails is left for the notebook that asks for it, which can say where it failed."""
    with closing(runner.each(jobs, shared)) as ended:
        for _, error in ended:
            if error or running.done():
                return
