"""The examples in the reference pages and the docstrings run as they are written."""

import doctest
import importlib
import re
import shlex
from pathlib import Path

import pytest

from misscvae_lite import cli
from misscvae_lite.cprd.study import study_from
from misscvae_lite.data.reading.yaml_file import read_yaml, validate
from misscvae_lite.study.settings import Analysis

ROOT = Path(__file__).resolve().parents[2]
PAGES = [*ROOT.glob("book/*.md"), *ROOT.glob("book/reference/*.md"), ROOT / "README.md"]
DOCTESTS = sorted(
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in ROOT.glob("misscvae_lite/**/*.py")
    if ">>> " in path.read_text(encoding="utf-8")
)


def blocks(page, *languages):
    fence = rf"^```(?:{'|'.join(languages)})\n(.*?)^```"
    return re.findall(fence, page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def commands(page):
    text = "".join(blocks(page, "console", "bash", "sh")).replace("\\\n", " ")
    return re.findall(r"^(?:\$ )?(?:\S*/)?misscvae (?!.*--help)(.*)", text, flags=re.MULTILINE)


def pages_with(find):
    return pytest.mark.parametrize("page", sorted(filter(find, PAGES)), ids=lambda page: page.stem)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pages_with(lambda page: blocks(page, "python"))
def test_python_examples_run(page):
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {"__name__": "__main__"})


@pages_with(commands)
def test_commands_are_ones_that_the_program_takes(page):
    for line in commands(page):
        for command in re.split(r"&& misscvae ", line):
            cli.build_parser().parse_args(shlex.split(command, comments=True))


@pages_with(lambda page: blocks(page, "yaml"))
def test_yaml_examples_are_valid_in_a_study_file(page):
    """A fragment is laid over the least that a study of its format needs."""
    for block in blocks(page, "yaml"):
        Path("study.yml").write_text(block, encoding="utf-8")
        given = read_yaml(Path("study.yml"))
        least = {"data": {"format": "aurum", "path": "extract"}}
        if given.get("data", {}).get("format") != "table":
            least |= {"cohort": {"index": "entry"}, "outcome": {"first_of": ["death"]}}
        whole = given | {key: needed | given.get(key, {}) for key, needed in least.items()}
        study = study_from(whole, Path("study.yml"))
        validate(Analysis, study.analysis, Path("study.yml"), "analysis")


@pytest.mark.parametrize("name", DOCTESTS)
def test_docstring_examples_run(name):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.testmod(importlib.import_module(name), optionflags=flags)
    assert result.attempted and not result.failed
