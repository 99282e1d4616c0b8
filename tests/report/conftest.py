"""Predictions that need no fitting, and the templates run in this process."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

from misscvae_lite.baselines import NAMES
from misscvae_lite.report.figure import Figure
from misscvae_lite.report.outputs import Finding
from misscvae_lite.report.release import write_release
from misscvae_lite.report.workspace import Workspace
from misscvae_lite.study.curves import Curves
from misscvae_lite.study.design import Design
from misscvae_lite.study.pairs import ON_REQUEST, TEMPLATES


@pytest.fixture
def formula():
    """The curves behind the `patients` fixture, with the outcome's hazard made wrong at will."""

    def make(factor=1.0, power=1.0, needs=None):
        def curves(table, times, n_causes):
            linear = ((table["age"] - 70) / 5 + 0.5 * table["a"].fillna(0)).to_numpy()[:, None]
            hazards = [factor * np.exp(power * linear) / 3000, np.full_like(linear, 1 / 8000)]
            total = sum(hazards[:n_causes])
            found = np.array([h / total * -np.expm1(-total * times) for h in hazards[:n_causes]])
            return np.where(table[[needs]].isna(), np.nan, found) if needs else found

        return curves

    return make


@pytest.fixture
def use(monkeypatch):
    """Let functions of the table and the times stand in for the methods."""

    def use_(**methods):
        assert set(methods) <= set(NAMES)

        def held_out(study, setting, method):
            table = study.cohort.table[setting.tested]
            curves = methods[method](table, setting.times, len(study.cohort.causes))
            return {method: Curves.of(curves)}

        monkeypatch.setattr(Design, "_cross_validate", held_out)
        monkeypatch.setattr(Design, "_fit_folds", lambda *_: None)

    return use_


@pytest.fixture
def run_templates(monkeypatch):
    """Run the templates with these numbers, after any edits, and return what they released."""
    draw, release = Figure._drawn, Workspace.release

    def run(study, numbers="123", drawn=False, edits=None):
        made, edits = SimpleNamespace(tables={}, findings={}), dict(edits or {})

        def kept(self, output):
            if isinstance(output, Finding):
                made.findings[output.title] = output
            else:
                table = getattr(output, "table", output)
                made.tables[table.name] = table
            return release(self, output)

        monkeypatch.setattr(Workspace, "release", kept)
        # Drawing takes most of the time.
        monkeypatch.setattr(Figure, "_drawn", draw if drawn else {"svg": "", "png": ""})
        monkeypatch.chdir(study.private)
        monkeypatch.setattr("IPython.display.display", lambda *_: None)
        folder, made.private = study.private.parent / "release", study.private / "report"
        for old in (study.outputs, folder, made.private):
            shutil.rmtree(old, ignore_errors=True)
        scripts = [*TEMPLATES, *ON_REQUEST.values()]
        for script in (script for script in scripts if script.name[1] in numbers):
            code = script.read_text(encoding="utf-8")
            if not study.developing:
                code = code.replace(
                    "study_file, section", f"study_file, model={study._model!r}, section"
                )
            for old in [old for old in edits if old in code]:
                code = code.replace(old, edits.pop(old))
            exec(compile(code, script.name, "exec"), {})
        assert not edits
        made.folder = write_release(study, folder, made.private).parent
        return made

    return run
