"""Bring a study folder from an earlier release up to date. Its originals are kept in private/."""

import hashlib
import json
import re
import shutil
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.cprd.study import load_study
from misscvae_lite.data.names import plain
from misscvae_lite.data.reading.text import encoding_of
from misscvae_lite.files import atomic_path
from misscvae_lite.study import proposals
from misscvae_lite.study.pairs import (
    TEMPLATES,
    as_script,
    bring_in_step,
    notebooks_in_step,
    read_notebook,
)

# How `misscvae new` began a table's study file, up to release 0.2.1.
_EARLIER_HEADER = re.compile(r"# A study of a table with one row (?:a|per) patient\.")
# A digest of each cell that the templates of releases 0.1.0 and 0.2.1 had, by notebook.
_EARLIER_CELLS = TEMPLATES[0].with_name("earlier_cells.json")
# A digest of each whole template of releases 0.3.0 to 0.7.0. Edited ones run as they are.
_EARLIER_TEMPLATES = TEMPLATES[0].with_name("earlier_templates.json")
_HELPERS = "card|checks|clinical|comparison|curves|describe|fits|learned|plots|regions|scoring"
_REMOVED = re.compile(
    rf"(?<![\w.])(?:{_HELPERS}|equation)\.(?!describe|index|to_|head|value_counts|mean|sum)\w+(?=\()"
    rf"|report(?:\.| import [^\n]*\b)(?:{_HELPERS})\b|\bstudy\.(?:scorer|regions|settings_run)\b"
)
# What the earlier templates' cells made with those helpers.
_RESULTS = re.compile(r"(?<![\w.\"'])(results|scores|overall|points|subgroups|by_region)\b")


# What templates up to release 0.7.0 do or say that would be false under weights, or a short list.
_UNWEIGHTED = (
    'cohort["event"] == code, per=1000)',
    "negative_log_likelihood_competing(curves, times, duration, event)",
    "part.risk.mean()",
    "not resampled or reweighted. It",
)
_UNSELECTED = ("'.join(names.values())}. One that is the same in",)


def check_notebooks(
    folder: Path, notebooks: Mapping[str, NotebookNode], weight: str | None, at_most: int | None
) -> None:
    """Stop on an edited notebook from an earlier release that would misreport the design."""
    designs = {"weights": weight and _UNWEIGHTED, "analysis.at_most": at_most and _UNSELECTED}
    for design, phrases in designs.items():
        for name, notebook in notebooks.items():
            if any(phrase in cell.source for phrase in phrases or () for cell in notebook.cells):
                raise ValueError(
                    f"{folder / name}.py is an edited template of an earlier release, which knows "
                    f"nothing of {design}, so its report would be wrong. Copy this release's from "
                    "a folder that `misscvae new` writes, and make your edits again there."
                )


def keep_original(path: Path, private: Path) -> Path:
    """Copy a file or folder into private/before_upgrade, and return the copy."""
    copy = private / "before_upgrade" / f"{datetime.now():%Y-%m-%d_%H%M%S_%f}" / path.name
    copy.parent.mkdir(parents=True)
    (shutil.copytree if path.is_dir() else shutil.copy2)(path, copy)
    return copy


def upgrade_study_file(file: Path, private: Path) -> None:
    """Write into an earlier release's study file what that release guessed on every run."""
    study, content = load_study(file), file.read_bytes()
    text = content.decode(encoding_of(content, file))
    section = re.search(r"^analysis:[ \t]*(?:#.*)?\r?\n(?=(?:\s*#.*\n)*( +)\w)", text, re.M)
    if not (_EARLIER_HEADER.match(text) and section and isinstance(study.data, Table)):
        return
    said = set(map(plain, study.analysis))
    lacking = [key for key in ("calendar_time", "print_labels") if plain(key) not in said]
    if not lacking:
        return
    proposed = proposals.declarations(proposals.readable_columns(study.data), study.data)
    lines = "".join(f"{section[1]}{proposed[key]}\n" for key in lacking)
    copy = keep_original(file, private)
    with atomic_path(file) as scratch:
        upgraded = text[: section.end()] + lines + text[section.end() :]
        scratch.write_text(upgraded, encoding="utf-8", newline="")
    print(f"Added to {file.name}, whose original is {copy}:\n{lines}", end="", flush=True)


def _digest(*cells: NotebookNode) -> str:
    text = "".join(word for cell in cells for word in cell.source.split())
    return hashlib.sha256(text.encode()).hexdigest()[:10]


def _needs_removed(cells: list[NotebookNode]) -> str | None:
    """Return the first thing that these cells use, and that no longer exists."""
    code = re.sub(r"#.*", "", "\n".join(c.source for c in cells if c.cell_type == "code"))
    if found := _REMOVED.search(code):
        return found[0]
    made = {
        name for name in _RESULTS.findall(code) if re.search(rf"\b{name}(, \w+)* (=|in) ", code)
    }
    used = _RESULTS.findall(re.sub(r"\".*?\"|'.*?'", "", code))
    return next((name for name in used if name not in made), None)


def upgrade_notebooks(folder: Path, private: Path) -> None:
    """Replace an earlier release's templates by today's, followed by the user's own cells."""
    earlier, today = json.loads(_EARLIER_CELLS.read_text(encoding="utf-8")), {}
    unedited, helpers_are_gone = json.loads(_EARLIER_TEMPLATES.read_text(encoding="utf-8")), False
    own: dict[Path, list[NotebookNode]] = {}
    for script in TEMPLATES:
        path = folder / f"{script.stem}.ipynb"
        if path.exists() or path.with_suffix(".py").exists():
            bring_in_step(path)
            cells, today[path] = read_notebook(path).cells, read_notebook(script)
            old = set(earlier[script.stem].split())
            gone = old - set(map(_digest, today[path].cells))
            if _digest(*cells) in unedited and _digest(*cells) != _digest(*today[path].cells):
                own[path] = []
            elif any(cell.cell_type == "code" and _digest(cell) in gone for cell in cells):
                helpers_are_gone = True
                own[path] = [c for c in cells if _digest(c) not in old and c.source.strip()]
    if not own:
        return
    for path in notebooks_in_step(folder) if helpers_are_gone else []:
        cells = own.get(path, [] if path in today else read_notebook(path).cells)
        if name := _needs_removed(cells):
            raise ValueError(
                f"{path.with_suffix('.py')} has a cell of your own that uses `{name}`, which this "
                "release no longer has. Nothing was changed. Cut that cell out and run again, "
                "which brings in the new templates. Then make your edit there: they show the code."
            )
    copy = keep_original(folder, private)
    for path, cells in own.items():
        heading = nbformat.v4.new_markdown_cell("## Your own cells, from before the upgrade")
        for cell in cells:
            cell.metadata.pop("tags", None)  # a notebook has one cell of parameters
        today[path].cells += [heading, *cells] if cells else []
        with atomic_path(path.with_suffix(".py")) as scratch:
            scratch.write_text(as_script(today[path]), encoding="utf-8", newline="\n")
        bring_in_step(path)
    print(
        f"These notebooks are now this release's: {', '.join(path.stem for path in own)}. "
        + "Your own cells are at their ends. Delete again any that you had deleted. "
        * helpers_are_gone
        + f"The originals are in {copy}.",
        flush=True,
    )
