"""What a run says that it will need, and when it stops for want of memory."""

import re

import pytest

from misscvae_lite.memory import GB
from misscvae_lite.report.run import run_study
from misscvae_lite.runner import Job, Runner
from misscvae_lite.study import needs

PEOPLE = 10_000_000


@pytest.fixture
def settle(tmp_path, monkeypatch):
    """Plan twenty fits of 5 GB and 200 seconds, on 32 cores with so many gigabytes free."""

    def plan(free, workers=None, people=PEOPLE, cores=32):
        monkeypatch.setattr(needs, "free_memory", lambda: free * GB)
        monkeypatch.setattr(needs.joblib, "cpu_count", lambda: cores)
        share = people / PEOPLE
        jobs = [Job(tmp_path / str(n), print, 200 * share, 5 * GB * share) for n in range(20)]
        return needs.settle(Runner(workers), jobs, people, scored=2)

    return plan


def test_memory_limits_the_workers_and_the_run_says_so(settle):
    (roomy, said), (tight, warned) = settle(500), settle(30)
    assert roomy.workers == 21 and "20 jobs to run, with 21 workers. That should take" in said
    assert 2 <= tight.workers <= 30 / 5 and "as memory holds no more" in warned
    minutes = [int(re.search(r"(\d+) minutes", text)[1]) for text in (said, warned)]
    assert minutes[0] < 20 * 200 / 60 / tight.workers < minutes[1]


def test_too_many_jobs_are_refused_with_a_number_that_fits(settle):
    with pytest.raises(OSError, match="With --jobs 16") as refusal:
        settle(30, workers=16)
    advised = int(re.search(r"Give --jobs (\d+)", str(refusal.value))[1])
    assert settle(30, workers=advised)[0].workers == advised == settle(30)[0].workers


def test_more_workers_than_cores_are_remarked_on_and_never_advised(settle):
    assert "8 workers, which is more than the cores" in settle(500, workers=8, cores=2)[1]
    with pytest.raises(OSError, match="Give --jobs 2,"):
        settle(30, workers=16, cores=2)


def test_a_study_that_cannot_fit_is_told_of_a_sample_that_can(settle):
    with pytest.raises(OSError, match="even one fit at a time") as refusal:
        settle(3)
    size = int(re.search(r"about ([\d,]+) would fit", str(refusal.value))[1].replace(",", ""))
    assert size > PEOPLE / 10 and settle(3, people=size)[0].workers == 1


def test_it_stops_before_any_fit(patients, write_study, quick_methods, no_kernels, monkeypatch):
    monkeypatch.setattr(needs, "free_memory", lambda: 0.1 * GB)
    with pytest.raises(OSError, match="A study of these 300 people needs about"):
        run_study(write_study(patients(300)))
    assert not quick_methods
