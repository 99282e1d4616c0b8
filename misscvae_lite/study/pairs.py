"""Keep NAME.py and NAME.ipynb in step, so that an edit to either one counts.

Each file is compared with the cells that the two last shared. An open JupyterLab tab saves the
metadata that it loaded, so that record cannot live in the notebook alone. A notebook gets a stamp
when it is written from its script, and is never rewritten otherwise; the edits since carried from
each stamp are recorded in a file beside it.
"""

import hashlib
import json
import uuid
from collections.abc import Iterable
from pathlib import Path

import jupytext
import nbformat
from nbformat import NotebookNode

from misscvae_lite.files import atomic_path
from misscvae_lite.keys import PACKAGE

_FOLDER = PACKAGE / "templates"
#: The templates that a study's folder gains when this key of `analysis:` is first given.
ON_REQUEST = {"later": _FOLDER / "05_later.py", "at_most": _FOLDER / "06_short_list.py"}
#: Those that every study starts with.
TEMPLATES = sorted(set(_FOLDER.glob("[0-9]*.py")) - set(ON_REQUEST.values()))
KERNEL = {"display_name": "Python 3", "language": "python", "name": "python3"}
RECORD = ".in_step.json"
STAMP = "misscvae_in_step"  # a digest of the cells as written, a hyphen, and a random part
_SCRIPT = {
    "extension": ".py",
    "format_name": "percent",
    "notebook_metadata_filter": "-all",
    "cell_metadata_filter": "tags,-all",
}


def read_notebook(path: Path) -> NotebookNode:
    """Read either file of a pair."""
    try:
        form = "py:percent" if path.suffix == ".py" else "ipynb"
        return jupytext.reads(path.read_text(encoding="utf-8-sig"), form)
    except ValueError:
        raise ValueError(
            f"{path} is not a notebook saved as UTF-8. Mend it or delete it."
        ) from None


def as_script(notebook: NotebookNode) -> str:
    """Return the text of a notebook's .py file: its cells and their tags."""
    return jupytext.writes(nbformat.v4.new_notebook(cells=notebook.cells), dict(_SCRIPT))


def cells_key(notebook: NotebookNode) -> str:
    """Digest the cells as a script would hold them, so that both files of a pair agree."""
    cells = jupytext.reads(as_script(notebook), "py:percent")
    for cell in cells.cells:  # a formatter moves the blank lines between cells
        cell.metadata.pop("lines_to_next_cell", None)
    script = as_script(cells)
    return hashlib.sha256(script.encode()).hexdigest()[:16]


def _write_notebook(cells: NotebookNode, path: Path) -> None:
    cells.metadata = {"kernelspec": KERNEL, STAMP: f"{cells_key(cells)}-{uuid.uuid4().hex[:8]}"}
    with atomic_path(path) as scratch:
        nbformat.write(cells, scratch)


def _read_record(path: Path) -> dict[str, str]:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (FileNotFoundError, ValueError):
        return {}  # without it, files that differ may stop a run, but no edit is lost


def bring_in_step(notebook: Path) -> None:
    """Carry the edits of whichever file has them to the other, and write one that is absent."""
    script = notebook.with_suffix(".py")
    if not notebook.exists():
        _write_notebook(read_notebook(script), notebook)
        return
    cells, record = read_notebook(notebook), _read_record(notebook.with_name(RECORD))
    stamp = str(cells.metadata.get(STAMP, ""))
    entry = f"{notebook.name} {stamp}"
    shared = record.get(entry, stamp.partition("-")[0])
    in_notebook = cells_key(cells)
    in_script = cells_key(read_notebook(script)) if script.exists() else None

    if in_script != in_notebook:
        if in_script in (None, shared):
            with atomic_path(script) as scratch:
                scratch.write_text(as_script(cells), encoding="utf-8", newline="\n")
        elif in_notebook == shared:
            _write_notebook(read_notebook(script), notebook)
        else:
            raise ValueError(
                f"{script} and {notebook.name} have each been edited, and differ. Delete the one "
                "whose edits you do not want, and it will be written again from the other."
            )
    if in_notebook != shared:
        with atomic_path(notebook.with_name(RECORD)) as scratch:
            scratch.write_text(
                json.dumps(record | {entry: in_notebook}, indent=1), encoding="utf-8"
            )


def notebooks_in_step(folder: Path) -> list[Path]:
    """Bring every pair in a folder in step, and return the .ipynb files in order of name.

    A .py file with no `# %%` cell is a module for the notebooks to import, and is left alone.
    """
    scripts = [path for path in folder.glob("[!.]*.py") if b"# %%" in path.read_bytes()]
    paths = [*scripts, *folder.glob("[!.]*.ipynb")]
    notebooks = sorted({path.with_suffix(".ipynb") for path in paths})
    for notebook in notebooks:
        bring_in_step(notebook)
    return notebooks


def write_notebooks(folder: Path, templates: Iterable[Path] = TEMPLATES) -> None:
    """Copy templates into a folder, as pairs."""
    for script in templates:
        with atomic_path(folder / script.name) as scratch:
            scratch.write_bytes(script.read_bytes())
    notebooks_in_step(folder)
