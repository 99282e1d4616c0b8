"""Keep each percent-format script in step with its output-free notebook."""

from pathlib import Path

import nbformat
from nbformat import NotebookNode

from misscvae_lite.study.pairs import (
    KERNEL,
    ON_REQUEST,
    RECORD,
    STAMP,
    bring_in_step,
    cells_key,
    read_notebook,
)

from . import BuildError

FOLDERS = ("notebooks", "misscvae_lite/templates")
REMEDY = "Run `python -m book.builder sync`."
# What JupyterLab folds away in a cell with each tag.
FOLDED = {
    "prose": {"source_hidden": True},
    "plot": {"source_hidden": True},
    "solution": {"source_hidden": True, "outputs_hidden": True},
}


def scripts(root: Path) -> list[Path]:
    """The script of every pair, even where only its notebook exists."""
    files = (path for folder in FOLDERS for path in (root / folder).glob("[0-9]*"))
    return sorted({path.with_suffix(".py") for path in files if path.suffix in (".py", ".ipynb")})


def with_pages(root: Path) -> list[Path]:
    """The scripts that the site shows: all but the templates that the example study never gets."""
    unused = {template.name for template in ON_REQUEST.values()}
    return [script for script in scripts(root) if script.name not in unused]


def read(script: Path) -> NotebookNode:
    """The notebook that a script stands for, the same byte for byte on every call."""
    notebook = read_notebook(script)
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    notebook.metadata[STAMP] = cells_key(notebook)  # with no random part, for git's sake
    for number, cell in enumerate(notebook.cells):
        tags = cell.metadata.get("tags", [])
        cell.id = f"cell-{number}"
        cell.metadata = {"tags": tags} if tags else {}
        for tag in FOLDED.keys() & tags:
            cell.metadata["jupyter"] = FOLDED[tag]
    return notebook


def is_template(script: Path) -> bool:
    return script.parent.name == "templates"


def code_cells(notebook: NotebookNode) -> list[NotebookNode]:
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def write(notebook: NotebookNode, path: Path) -> None:
    """Write a notebook with the same line endings on every platform."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")


def check(script: Path) -> None:
    """Raise unless the pair holds the same cells, exactly one of them tagged `parameters`."""
    paired = script.with_suffix(".ipynb")
    if not (script.exists() and paired.exists()):
        raise BuildError(f"{script.stem} lacks its .py or its .ipynb. {REMEDY}")
    notebook = read(script)
    if cells_key(notebook) != cells_key(read_notebook(paired)):
        raise BuildError(f"{script.name} and {paired.name} are out of step. {REMEDY}")
    if sum("parameters" in cell.metadata.get("tags", []) for cell in code_cells(notebook)) != 1:
        raise BuildError(f'{script.name} needs exactly one cell tagged "parameters".')


def sync(script: Path) -> None:
    """Carry the edits of either file of a pair to the other, and clear the notebook's outputs."""
    paired = script.with_suffix(".ipynb")
    try:
        bring_in_step(paired)
    except ValueError as error:
        raise BuildError(str(error)) from None
    write(read(script), paired)
    paired.with_name(RECORD).unlink(missing_ok=True)  # the new stamp says what they now share
