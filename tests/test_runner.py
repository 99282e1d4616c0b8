"""The runner, with jobs that only say where they ran: on this process, on workers and on Dask."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import ModuleType

import cloudpickle
import numpy as np
import psutil
import pytest

from misscvae_lite import memory, progress, runner
from misscvae_lite.memory import GB
from misscvae_lite.runner import Job, Runner
from tests import studies
from tests.studies import survivors, wait_for

for module in sys.modules[__name__], studies:  # which a worker could not import
    cloudpickle.register_pickle_by_value(module)


def note_pid(shared, path):
    path.write_text(str(os.getpid()))


def meet(shared, path, folder):
    """End only once two processes have started a job."""
    (folder / f"started {os.getpid()}").touch()
    wait_for(lambda: len(list(folder.glob("started *"))) == 2)
    path.write_text(f"{type(shared).__name__} {shared.sum():.0f}")
    shared[:] = 0


def die(shared, path, unless):
    path.write_text("half of it")
    if not unless.exists():
        unless.parent.exists() and unless.touch()
        psutil.Process().kill()
    path.write_text("all of it")


def fail(shared, path):
    path.write_text("half of it")
    raise ValueError("no events")


def test_a_job_is_done_once_and_a_failed_one_leaves_nothing(tmp_path):
    calls = []

    def count(shared, path):
        calls.append(path.name)
        path.touch()

    jobs = [Job(tmp_path / "a", count), Job(tmp_path / "a", count), Job(tmp_path / "b", fail)]
    for _ in range(2):
        with pytest.raises(ValueError, match="no events"):
            Runner(1).run(jobs)
    assert calls == ["a"] and [path.name for path in tmp_path.glob("[!.]*")] == ["a"]


def test_workers_run_side_by_side_on_one_copy_that_no_job_can_change(tmp_path):
    jobs = [Job(tmp_path / str(n), partial(meet, folder=tmp_path)) for n in range(4)]
    Runner(2).run(jobs, np.ones(1000))
    assert {job.path.read_text() for job in jobs} == {"memmap 1000"}
    assert not list(tmp_path.glob(".*"))


def test_a_killed_worker_loses_only_its_job(tmp_path):
    Runner(1).run([first := Job(tmp_path / "first", note_pid)])
    jobs = [first, Job(tmp_path / "a", partial(die, unless=tmp_path / "died"))]
    with pytest.warns(UserWarning, match="A worker was killed"):
        Runner(2).run([*jobs, Job(tmp_path / "b", note_pid)])
    assert [job.path.read_text() for job in jobs] == [str(os.getpid()), "all of it"]


@pytest.mark.filterwarnings("ignore:A worker was killed")
def test_a_job_that_always_kills_its_worker_stops_the_run(tmp_path):
    fatal = Job(tmp_path / "b", partial(die, unless=tmp_path / "never" / "there"))
    with pytest.raises(OSError, match="for want of memory. Finished fits are kept"):
        Runner(2).run([Job(tmp_path / "a", note_pid), fatal])
    assert (tmp_path / "a").exists() and not fatal.path.exists()


def test_the_workers_of_a_killed_command_end(tmp_path):
    script = """
import os, sys, time
from pathlib import Path
from misscvae_lite.runner import Job, Runner
def rest(folder, path):
    (folder / f"started {os.getpid()}").touch()
    time.sleep(600)
Runner(2).run([Job(Path(sys.argv[1], name), rest) for name in "ab"], Path(sys.argv[1]))
"""
    with subprocess.Popen([sys.executable, "-c", script, tmp_path]) as command:
        wait_for(lambda: len(list(tmp_path.glob("started *"))) == 2)
        family = psutil.Process(command.pid).children(recursive=True)
        command.kill()
    assert len(family) >= 2 and not survivors(family)


@pytest.mark.parametrize(
    "cores, free, seconds, expected",
    [(32, 100, 60, 10), (4, 100, 60, 4), (32, 7, 60, 3), (32, 1, 60, 1), (32, 100, 0.1, 1)],
)
def test_there_are_as_many_workers_as_cores_memory_and_work_allow(
    tmp_path, monkeypatch, cores, free, seconds, expected
):
    monkeypatch.setattr(runner.joblib, "cpu_count", lambda: cores)
    monkeypatch.setattr(runner, "free_memory", lambda: free * GB)
    jobs = [Job(tmp_path / str(n), note_pid, seconds, 2 * GB) for n in range(10)]
    assert Runner().how_many(jobs) == expected and Runner(5).how_many(jobs) == 5


def test_a_cluster_does_the_jobs_and_replaces_a_killed_worker(tmp_path, cluster, monkeypatch):
    jobs = [Job(tmp_path / str(n), note_pid) for n in range(3)]
    fatal = Job(tmp_path / "fatal", partial(die, unless=tmp_path / "died"))
    (on_it := Runner(scheduler=cluster.scheduler_address)).run([*jobs, fatal])
    assert str(os.getpid()) not in {job.path.read_text() for job in jobs}
    assert fatal.path.read_text() == "all of it" and (tmp_path / "died").exists()
    with pytest.raises(ValueError, match="no events"):
        on_it.run([Job(tmp_path / "failed", fail)])
    monkeypatch.setattr(runner, "_own_code", lambda: "another")
    with pytest.raises(ValueError, match="another version"):
        on_it.run([Job(tmp_path / "refused", note_pid)])


def test_a_job_whose_module_no_worker_has_stops_the_run(tmp_path, cluster, monkeypatch):
    monkeypatch.setitem(sys.modules, "only_here", module := ModuleType("only_here"))
    exec("def write(shared, path): path.touch()", vars(module))
    jobs = [Job(tmp_path / name, module.write) for name in "ab"]
    for each in Runner(2), Runner(scheduler=cluster.scheduler_address):
        with pytest.raises(ValueError, match="No module named 'only_here'.*every worker"):
            each.run(jobs)


@pytest.mark.parametrize(
    "settings, message",
    [({"workers": 0}, "at least 1"), ({"workers": 2, "scheduler": "there"}, "not both")],
)
def test_options_that_make_no_sense_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Runner(**settings)


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:abc", "http://127.0.0.1:8786"])
def test_an_empty_or_malformed_address_makes_no_client(tmp_path, monkeypatch, address):
    monkeypatch.setattr("distributed.Client", lambda *_, **__: pytest.fail("It made a client."))
    with pytest.raises(OSError, match="does not answer"):
        Runner(scheduler=address).run([Job(tmp_path / "a", note_pid)])


def test_a_lost_scheduler_is_named(tmp_path, cluster):
    def rest(shared, path):
        (tmp_path / "started").touch()
        time.sleep(3)

    with ThreadPoolExecutor(1) as thread:
        on_it = Runner(scheduler=cluster.scheduler_address)
        running = thread.submit(on_it.run, [Job(tmp_path / "a", rest)])
        wait_for((tmp_path / "started").exists)
        cluster.sync(cluster.scheduler.close)
        with pytest.raises(OSError, match="scheduler has gone.*the same command resumes"):
            running.result()


def test_map_keeps_the_order_of_its_items():
    def later_ones_end_first(n):
        time.sleep(0.03 * (3 - n))
        return n

    assert Runner(3).map(later_ones_end_first, range(3)) == [0, 1, 2]


@pytest.mark.parametrize(
    "line, folder, limit, held",
    [
        ("0::/job/step", "job", "memory.max", "anon"),
        ("4:memory:/job/step", "memory/job", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_a_batch_jobs_limit_counts_as_the_free_memory(
    tmp_path, monkeypatch, line, folder, limit, held
):
    (own := tmp_path / "own").write_text(f"1:cpu:/other\n{line}\n")
    (group := tmp_path / folder).joinpath("step").mkdir(parents=True)
    for place, most in (group, "5000"), (group / "step", "max"):
        (place / limit).write_text(f"{most}\n")
        (place / "memory.stat").write_text(f"cache 3000\n{held} 1000\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", own)
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    assert memory.free_memory() == 4000


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_stage_shows_its_innermost_status_and_a_short_one_nothing(
    monkeypatch, capsys, is_terminal
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    with progress.stage("Brief"):
        progress.say("A note")
    assert capsys.readouterr() == ("A note\n", "")
    monkeypatch.setattr(progress, "QUIET", 0.01)
    monkeypatch.setattr(progress, "LOG_EVERY", 0.02)
    with progress.stage("Outer"), progress.stage(lambda: "Folds: 1 of 2 done"):
        wait_for(lambda: "Folds: 1 of 2 done [00:" in capsys.readouterr().err)
