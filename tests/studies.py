"""Fixtures for the tests of studies and their reports."""

import time
from contextlib import suppress

import numpy as np
import pandas as pd
import psutil
import pytest
import yaml


def wait_for(condition, seconds=120):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, "It never happened."
        time.sleep(0.05)


def survivors(processes):
    """Those that are still running, after time enough to notice that their parent has gone."""

    def running():
        found = []
        for process in processes:
            with suppress(psutil.Error):
                found += [process.cmdline()] * (process.status() != psutil.STATUS_ZOMBIE)
        return found

    with suppress(AssertionError):
        wait_for(lambda: not running(), seconds=30)
    return running()


@pytest.fixture
def cluster():
    """Two Dask workers on this machine."""
    from distributed import LocalCluster

    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1"}
    with LocalCluster(**settings, dashboard_address=None) as started:
        yield started


@pytest.fixture(scope="session")
def patients():
    """Make a table whose true risks are known: constant hazards, with a competing death."""

    def make(n=1000, seed=0):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(n, 5))
        hazard = np.exp(x[:, 0] + 0.5 * x[:, 1]) / 3000
        times = np.array([rng.uniform(1, 6000, n), *rng.exponential([1 / hazard, [8000] * n])])
        tests = pd.DataFrame(x[:, 1:], columns=["a", "b", "c", "d"])
        practice = rng.integers(20, size=n)
        return tests.mask(rng.random((n, 4)) < 0.3).assign(
            age=70 + 5 * x[:, 0],
            sex=rng.choice(["F", "M"], n),
            patid=[f"77{i:06}1234567{i % 10}" for i in range(n)],
            practice=practice + 54_300,
            region=np.where(practice < 12, "London", "North East"),
            duration=np.ceil(times.min(axis=0)),
            event=times.argmin(axis=0),
        )

    return make


@pytest.fixture
def write_study(tmp_path):
    """Write a table and a study file with these analysis settings, and return the file."""

    def write(table, folder=".", data=None, sections=None, **analysis):
        (place := tmp_path / folder).mkdir(exist_ok=True)
        table.to_parquet(place / "table.parquet")
        roles = {"id": "patid", "practice": "practice", "region": "region"}
        about = {"format": "table", "path": "table.parquet", "time_unit": "days"}
        about |= {role: column for role, column in roles.items() if column in table}
        text = yaml.safe_dump(
            {"data": about | (data or {}), "analysis": analysis, **(sections or {})}
        )
        (place / "study.yml").write_text(text)
        return place / "study.yml"

    return write


@pytest.fixture
def open_study(write_study):
    """Open a study of a table, with these analysis settings."""

    from misscvae_lite.report.workspace import Workspace

    return lambda table, **analysis: Workspace(write_study(table, **analysis))


@pytest.fixture
def quick_methods(monkeypatch):
    """Let a linear Cox model stand in for every method. The list gains each one's training rows."""
    from misscvae_lite.baselines import make_method
    from misscvae_lite.study import fitting

    fitted, cox = [], type(make_method("cox"))
    fit = cox.fit

    def recorded(self, X, y, **options):
        fitted.append(X)
        return fit(self, X, y, **options)

    monkeypatch.setattr(cox, "fit", recorded)
    monkeypatch.setattr(fitting, "make_method", lambda _, seed: make_method("cox", seed))
    return fitted


@pytest.fixture
def no_kernels(monkeypatch):
    """Run notebooks in this process, which saves starting Python for each of them."""
    from misscvae_lite.study.execute import Kernel

    def execute(kernel, notebook, executed, parameters):
        names = dict(parameters)
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(kernel.cwd)
            patch.setattr("IPython.display.display", lambda *_: None)
            for variable, value in kernel.environment.items():
                patch.setenv(variable, value)
            for cell in notebook.cells:
                if cell.cell_type == "code" and "parameters" not in cell.metadata.get("tags", []):
                    exec(cell.source, names)

    monkeypatch.setattr(Kernel, "__enter__", lambda kernel: kernel)
    monkeypatch.setattr(Kernel, "__exit__", lambda *_: None)
    monkeypatch.setattr(Kernel, "kill", lambda _: None)
    monkeypatch.setattr(Kernel, "execute", execute)
