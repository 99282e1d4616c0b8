"""A study folder of any release from 0.3.0 on runs, with its user's edits."""

import shutil
from pathlib import Path

import pytest

from misscvae_lite.report.run import run_study
from misscvae_lite.study.pairs import TEMPLATES, read_notebook
from misscvae_lite.study.upgrade import check_notebooks, upgrade_notebooks


@pytest.fixture(params=["0.3.0", "0.4.0", "0.5.0", "0.6.0", "0.7.0"])
def folder(tmp_path, request):
    """Each release's own notebooks, with the same table and study file."""
    first, own = (Path(__file__).with_name(f"made_by_{x}") for x in ("0.3.0", request.param))
    shutil.copytree(first, tmp_path / "old", ignore=shutil.ignore_patterns("notebooks"))
    return shutil.copytree(own, tmp_path / "old", dirs_exist_ok=True)


def cells(path):
    return [cell.source for cell in read_notebook(path).cells]


def test_its_edited_notebooks_run_as_they_are(folder, no_kernels):
    file = folder / "study.yml"
    file.write_text(file.read_text().replace("folds: 5", "folds: 2\n  stability_refits: 0"))
    scripts = sorted(folder.glob("notebooks/*.py"))
    for script in scripts:
        script.write_text(script.read_text("utf-8").replace('section="', 'section="My '), "utf-8")
    edited = list(map(cells, scripts))
    page = run_study(file).read_text(encoding="utf-8")
    assert all(part in page for part in ("My The cohort", "Decision curves", "Model card"))
    assert list(map(cells, scripts)) == edited


def test_only_its_unedited_notebooks_become_todays(folder):
    with open(folder / "notebooks" / "01_cohort.py", "a") as script:
        script.write("\n# %%\nprint(scores)\n")
    upgrade_notebooks(folder / "notebooks", folder / "private")
    found = [cells(folder / "notebooks" / template.name) for template in TEMPLATES]
    assert found[0][-1] == "print(scores)"
    assert found[1:] == list(map(cells, TEMPLATES[1:]))


@pytest.mark.parametrize("name", [template.stem for template in TEMPLATES])
def test_an_edited_notebook_that_would_misreport_a_design_stops(folder, name):
    old = {name: read_notebook(folder / "notebooks" / f"{name}.py")}
    check_notebooks(folder, old, None, None)
    with pytest.raises(ValueError, match=f"{name}.py .* nothing of weights"):
        check_notebooks(folder, old, "w", None)
    if name == "04_model":
        with pytest.raises(ValueError, match="nothing of analysis.at_most"):
            check_notebooks(folder, old, None, 10)


def test_todays_notebooks_know_every_design(tmp_path):
    check_notebooks(tmp_path, {path.stem: read_notebook(path) for path in TEMPLATES}, "w", 10)
