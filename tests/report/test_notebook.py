import base64
import inspect
import io
import re

import matplotlib.pyplot as plt
import nbformat
import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from misscvae_lite.report import notebook, style
from misscvae_lite.study.execute import Kernel
from misscvae_lite.study.pairs import KERNEL


@pytest.fixture
def shown(monkeypatch):
    outputs = []
    monkeypatch.setattr(notebook, "display", lambda output: outputs.append(output.data))
    return outputs


def rows(markup):
    table = BeautifulSoup(markup, "html.parser")
    return [[cell.text.strip() for cell in row(["th", "td"])] for row in table("tr")]


def test_a_true_claim_is_shown_without_its_indentation(shown):
    notebook.claim(np.float64(1) < 2, "One\n        two")
    assert shown == ["One\ntwo"]


def test_a_false_claim_fails_with_its_sentence(shown):
    with pytest.raises(AssertionError, match="Ours is best"):
        notebook.claim(np.nan < 1, "Ours is best.")
    assert shown == []


def test_a_figure_has_alt_text_a_caption_and_a_white_ground(shown):
    fig, _ = plt.subplots(facecolor="none")
    notebook.figure(fig, "What to see.", 'A "flat" <line>')
    image = BeautifulSoup(shown[0], "html.parser").img
    pixels = plt.imread(io.BytesIO(base64.b64decode(image["src"].partition(",")[2])))
    assert image["alt"] == 'A "flat" <line>'
    assert pixels[0, 0].tolist() == [1, 1, 1, 1]
    assert shown[1].endswith("What to see.")
    assert not plt.fignum_exists(fig.number)


def test_a_table_formats_each_kind_of_value(shown):
    frame = pd.DataFrame({"n": [12345, 2], "x": [-0.0001, np.nan], "share": [0.256, 1.0]})
    notebook.table(frame, digits=2, formats={"share": "{:.0%}"})
    assert rows(shown[0]) == [["n", "x", "share"], ["12,345", "0.00", "26%"], ["2", "–", "100%"]]


def test_a_table_returns_its_unrounded_numbers_under_the_labels_shown(shown):
    errors = pd.Series({"Cox": 0.126, "Trees": 0.5}, name="Error").rename_axis("Method")
    returned = notebook.table(errors, digits=1)
    errors["Cox"] = 9.0
    assert rows(shown[0]) == [["Method", "Error"], ["Cox", "0.1"], ["Trees", "0.5"]]
    assert returned.to_dict() == {"Error": {"Cox": 0.126, "Trees": 0.5}}


def test_brackets_are_matched_by_label(shown):
    means = pd.DataFrame({"x": [1.0, 2.0], "y": [3.0, 4.0]}, index=["a", "b"])
    deviations = pd.DataFrame({"y": [0.4, 0.3], "x": [0.2, 0.1]}, index=["b", "a"])
    returned = notebook.table(means, digits=1, brackets=deviations)
    assert rows(shown[0].replace("\N{NO-BREAK SPACE}", " "))[1:] == [
        ["a", "1.0 (0.1)", "3.0 (0.3)"],
        ["b", "2.0 (0.2)", "4.0 (0.4)"],
    ]
    assert returned.equals(means)
    with pytest.raises(KeyError, match="'a'"):
        notebook.table(means, brackets=deviations.drop("a"))


def test_a_table_that_ends_a_cell_appears_once_and_can_be_looked_at_later(tmp_path):
    sources = [
        "import pandas as pd\nfrom misscvae_lite.report.notebook import table",
        "table(pd.DataFrame({'x': [1.5]}))",
        "kept = table(pd.DataFrame({'x': [1.5]}))",
        "kept",
        "2 * table(pd.DataFrame({'x': [1.5]}))",
    ]
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    kernelspec = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    with Kernel(tmp_path, {}) as kernel:
        made = nbformat.v4.new_notebook(cells=cells, metadata=kernelspec)
        kernel.execute(made, tmp_path / "run.ipynb", show_progress=False)
    executed = nbformat.read(tmp_path / "run.ipynb", as_version=4)
    assert [len(cell.outputs) for cell in executed.cells] == [0, 1, 1, 1, 2]


@pytest.mark.parametrize("levels", [1, 2])
def test_markup_anywhere_in_a_table_stays_text(shown, levels):
    def labels(text):
        if levels == 1:
            return pd.Index([text], name=f"{text} name")
        return pd.MultiIndex.from_tuples([(text, text)], names=[f"{text} name", "other"])

    frame = pd.DataFrame([["<i>cell"]], index=labels("<i>row"), columns=labels("<i>column"))
    notebook.table(frame)
    assert "<i>" not in shown[0]
    assert {"<i>cell", "<i>row", "<i>row name", "<i>column"} <= set(sum(rows(shown[0]), []))
    assert frame.index.names[0] == "<i>row name"


def test_source_is_the_real_source(shown):
    notebook.source(style.line)
    assert inspect.getsource(style.line) in shown[0]
    assert re.match(r"`+python\n# misscvae_lite.report.style.line\n", shown[0])


def test_no_two_methods_look_alike():
    methods = set(style.NAMES) - {"aalen_johansen"}  # never drawn beside Kaplan-Meier
    looks = {(style.point(m)["color"], style.point(m)["marker"]) for m in methods}
    assert len(looks) == len(methods)
