"""The templates from end to end, and the edits that the book shows."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from misscvae_lite.report import case_mix
from misscvae_lite.report.workspace import Workspace
from misscvae_lite.study.pairs import ON_REQUEST, TEMPLATES

AWKWARD = {
    "nothing missing, no region": lambda t: t.drop(columns=["region", "practice"]).fillna(0),
    "no censoring or competing event": lambda t: t.assign(event=1),
    "empty columns and zero durations": lambda t: t.assign(
        b=np.nan, sex=None, flag=t["age"] > 70, duration=t["duration"] // 500
    ),
    "few events": lambda t: t.assign(event=t["event"].where(t.index % 9 == 0, 0)),
}


def text_of(folder):
    files = [path for path in folder.rglob("*") if path.suffix in (".html", ".csv", ".svg")]
    return re.sub(r'base64,[^"]+', "", "".join(path.read_text("utf-8") for path in files))


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning")
@pytest.mark.parametrize("kind", AWKWARD)
def test_the_templates_cope_with_an_awkward_table(
    patients, open_study, use, formula, run_templates, kind
):
    use(misscvae=formula(), spline_cox=formula(power=0.5))
    study = open_study(AWKWARD[kind](patients(400)), subgroups=["sex"])
    made = run_templates(study, drawn=kind == "few events")
    for folder in (made.folder, made.private):
        text = text_of(folder)
        assert "Spline Cox" in text and "Decision curves" in text
        assert not re.search(r"\b(nan|inf)\b", text)


def test_labels_of_people_and_places_stay_private(patients, open_study, run_templates):
    table, rng = patients(700).drop(columns=["practice", "region"]), np.random.default_rng(0)
    secrets = {
        "doctor": ["Dr Ames", "Dr Bell"],
        "postcode": [f"ZZ{i} 9QQ" for i in range(25)],
        "surgery": ["Mill Lane", "Riverside"],
    }
    table = table.assign(**{name: rng.choice(labels, 700) for name, labels in secrets.items()})
    table.loc[0, "event"] = np.nan
    options = {"stability_refits": 0, "folds": 2, "known_at_start": list(secrets)}
    study = open_study(table, subgroups=["doctor", "surgery"], print_labels=["surgery"], **options)
    release = run_templates(study, "1234", drawn=True).folder
    public, private = text_of(release), text_of(study.private / "report")
    assert "Dr " not in public and "9QQ" not in public and "Mill Lane" in public
    assert "Dr Ames" in private and "ZZ7 9QQ" in private and "Not for release" in private
    summary = (release / "index.html").read_text("utf-8").split('id="summary"')[1].split("<dl")[0]
    assert re.findall("<strong>(.*?).</strong>", summary)[:3] == [
        "Cohort",
        "Cross-validation",
        "Calibration",
    ]
    assert "blank" in summary
    assert "was not exported. Its tables would show the values of doctor, postcode" in public
    assert not (study.outputs / "export").exists()
    notes = pd.read_csv(release / "notes.csv")
    assert {release / file for file in notes["File"]} == set(release.glob("tables/*"))


def test_the_report_says_of_the_real_misscvae_what_is_true(patients, open_study, run_templates):
    table = patients(4000).assign(region=lambda t: np.where(t.index < 99, "North East", "London"))
    table.loc[:20, ["duration", "event"]] = 100, 1
    study = open_study(table, horizons=[200], folds=2, stability_refits=2, shift=True)
    made = run_templates(study, "234")
    true = np.exp(np.array([1, 0.5]) * 1.349)  # hazard ratios between the quartiles
    ratios = made.tables["learned"].numbers().drop_duplicates("Predictor").set_index("Predictor")
    for method in ("MissCVAE (default)", "Spline Cox"):
        assert list(ratios.loc[["Age", "A"], method]) == pytest.approx(true, rel=0.2)
        assert ratios[method].drop(["Age", "A"]).between(0.8, 1.25).all()
    hazards = (
        made.tables["hazard_ratios"].numbers().drop_duplicates("Predictor").set_index("Predictor")
    )
    assert (hazards.loc[["Age", "A"], "Hazard ratio low"] < true).all()
    assert (hazards.loc[["Age", "A"], "Hazard ratio high"] > true).all()
    ours = made.tables["calibration"].rows[0]
    assert ours["Method"] == "MissCVAE (default)" and ours["O/E"].low < 1 < ours["O/E"].high
    assert "large enough" in made.findings["Sample size"].text
    page = (made.folder / "index.html").read_text("utf-8")
    assert "filled with its expectation" in page and "It was not adapted" in page
    assert "MissCVAE (default), adapted" not in page  # it declines, with so few records

    small = run_templates(open_study(patients(300), horizons=[200], stability_refits=2), "4")
    assert "too small" in small.findings["Sample size"].text
    changes = [each.tables["stability"].rows[0]["Mean change"].value for each in (small, made)]
    assert changes[0] > 1.5 * changes[1]


RIVAL = """
class AgeAlone:
    def fit(self, X, y):
        self.rate = (y["event"] == 1).sum() / y["duration"].sum()

    def predict_cumulative_incidence(self, X, times):
        return -np.expm1(-self.rate * np.outer(np.exp((X["age"] - 70) / 10), times))

study.add_rival("Age alone", AgeAlone(), "An exponential model of age.")
"""


def test_a_rival_a_statistic_and_a_subgroup_are_each_one_edit(
    patients, open_study, use, formula, run_templates
):
    use(misscvae=formula(), spline_cox=formula())
    table = patients(1500).assign(later=lambda t: np.where(t.index % 2, "yes", "no"))
    study = open_study(
        table, data={"drop": ["later"]}, subgroups=["later"], shift=True, horizons=[900]
    )
    upside_down = "lambda risk, *outcome, **weights: metrics.auc_at(1 - risk, *outcome, **weights)"
    edits = {
        '# study.add_rival("My model", MyModel(), "A sentence on how it was fitted.")': RIVAL,
        "DISCRIMINATION = [": f'DISCRIMINATION = [Statistic("Mine", {upside_down}, "lower"),',
        "study.subgroups | {}": 'study.subgroups | {"Over 72": cohort["age"] > 72}',
    }
    made = run_templates(study, "23", edits=edits)
    tables, page = made.tables, (made.folder / "index.html").read_text("utf-8")
    assert "<dt>Age alone</dt><dd>An exponential model of age." in page
    for name in (
        "discrimination",
        "accuracy",
        "paired",
        "folds",
        "calibration",
        "subgroups",
        "decision_curves",
    ):
        assert "Age alone" in tables[name].frame().to_csv(), name
    scores = tables["discrimination"].numbers().set_index(["Setting", "Method"])
    assert list(scores["Mine"]) == pytest.approx(list(1 - scores["AUC"]), abs=0.002)
    assert {"Later", "Over 72"} <= set(
        tables["subgroups"].frame()["By"]
    ) and "later" not in study.cohort.X
    train, test = study.main.folds[0]
    rate = (table["event"][train] == 1).sum() / table["duration"][train].sum()
    saved = pd.read_csv(study.private / "predictions.csv")["baseline Age alone 900 days"]
    expected = -np.expm1(-rate * 900 * np.exp((table["age"][test] - 70) / 10))
    assert list(saved[test]) == pytest.approx(list(expected), abs=1e-5)


def test_a_figure_is_restyled_for_a_journal(patients, open_study, run_templates):
    edit = {"draw_tests, alt))": 'draw_tests, alt, dpi=600, style={"font.family": "serif"}))'}
    figures = (
        run_templates(open_study(patients(400)), "1", drawn=True, edits=edit).folder / "figures"
    )
    assert imread(next(figures.glob("*tests.png"))).shape[1] == 9 * 600
    assert "Serif" in next(figures.glob("*tests.svg")).read_text("utf-8")


def test_public_data_is_reported_exactly(patients, open_study, use, formula, run_templates):
    use(misscvae=formula(), spline_cox=formula())
    table = patients(403).assign(doctor=lambda t: np.where(t.index < 2, "Dr Ames", "Dr Bell"))
    made = run_templates(open_study(table, small_cell_threshold=0))
    assert "403 people" in made.findings["Cohort"].text and "Dr Ames,2 (0.5%)" in text_of(
        made.folder
    )


def test_case_mix_sets_a_cohort_beside_the_development_cohort(patients, write_study, tmp_path):
    def with_doctors(table):
        return table.assign(doctor=np.resize(["Dr Ames", "Dr Bell"], len(table)))

    before, after = with_doctors(patients(1000)), with_doctors(patients(800, seed=1))
    Workspace(write_study(before, "first")).fitted("spline_cox").save(tmp_path / "model")
    after = after.assign(age=after["age"] + 3, b=after["b"].where(after.index % 3 == 0))
    study = Workspace(write_study(after, "second"), model=tmp_path / "model")
    made = case_mix.case_mix(study)
    cells = made.frame("value").set_index(["Predictor", "Level"])
    assert list(cells.loc["Age", "Mean (SD)"]) == pytest.approx([70, 73], abs=0.5)
    missing = [100 * table["b"].isna().mean() for table in (before, after)]
    assert list(cells.loc["B", "Not recorded"]) == pytest.approx(missing, abs=1.5)
    assert "Dr " not in str(made.record()) and "Dr Ames" in str(made.exact.record())
    assert cells.loc[("Age", "Mean (SD)"), "Here"] == round(after["age"].mean(), 1)


def test_the_templates_use_only_what_the_manual_documents(root):
    manual = (root / "book/reference/api.md").read_text(encoding="utf-8")
    analysis = (root / "book/reference/analysis.md").read_text(encoding="utf-8")
    manual += "".join(re.findall(r":members:.*\n", analysis))
    code = "".join(
        script.read_text(encoding="utf-8") for script in [*TEMPLATES, *ON_REQUEST.values()]
    )
    imported = re.findall(r"from misscvae_lite\.\S+ import (.*)", code)
    names = {name for line in imported for name in line.split(", ")}
    modules = "accounts|case_mix|characteristics|cuts|groups|shapes|shape_panels|panels|style"
    modules += "|wording"
    names |= set(re.findall(rf"\b(?:{modules}|study)\.(\w+)\(", code))
    assert len(names) > 25
    assert [name for name in names - {"write_table"} if not re.search(rf"\b{name}\b", manual)] == []


def statistic(line):
    return {"ACCURACY = [": f"ACCURACY = [{line},"}


def test_a_plain_number_gets_an_interval_and_the_right_winner(
    patients, open_study, use, formula, run_templates
):
    use(misscvae=formula(), spline_cox=formula(power=0))
    plain = "lambda *given, **weights: metrics.brier_at(*given, **weights).value"
    study = open_study(
        patients(2000).drop(columns="practice").sort_values("duration"), horizons=[900]
    )
    made = run_templates(study, "2", edits=statistic(f'Statistic("Error", {plain}, "lower")'))
    rows = {row["Statistic"]: row for row in made.tables["paired"].rows}
    mine, known = (rows[name]["Difference"] for name in ("Error", "Brier"))
    assert rows["Error"]["Favours"] == "MissCVAE (default)"
    assert mine.high - mine.low == pytest.approx(known.high - known.low, rel=0.25)
    summary = made.findings["Cross-validation"].text
    assert f"Error (by {mine.plain.lstrip('-')})" in summary and ") in Error." in summary
    with pytest.raises(ValueError, match="'higher', 'lower'"):
        run_templates(study, "2", edits=statistic(f'Statistic("Error", {plain}, "less")'))


def test_statistics_can_be_renamed_and_removed(patients, open_study, use, formula, run_templates):
    use(misscvae=formula(), spline_cox=formula(power=0))
    edits = {
        """Statistic("Uno's C",""": 'Statistic("Concordance",',
        "STATISTICS = ": "ACCURACY = []\nSTATISTICS = ",
        '    "O/E": ratio,\n    "Slope": slope,': '    "Ratio": ratio,',
        """{"Uno's C": concordance}""": "{}",
    }
    study = open_study(patients(1500), horizons=[900], leave_out_regions=True)
    made = run_templates(study, "23", drawn=True, edits=edits)
    summary, text = made.findings["Cross-validation"].text, text_of(made.folder)
    assert "in Concordance." in summary and "–" not in summary
    assert "Uno" not in text and "Scaled Brier" not in text
    first = made.tables["calibration"].rows[0]
    assert f"Ratio is {first['Ratio']}" in made.findings["Calibration"].text
    assert "slope" not in text.lower().replace("logistic slope", "") and "O/E:" not in text


def test_a_table_by_a_column_of_ones_own_is_what_pandas_gives(patients, open_study, run_templates):
    table = patients(1500)
    table["rare"] = 1 * ((table["age"] < 65) & (table.index % 4 == 0))
    edits = {
        "study.subgroups | {}": '{"Old": cohort["age"] > 72, "Sex": cohort["sex"]}',
        '# "Median age": rules.quartiles': '"Mean": rules.mean(people["rare"]), "Age": rules.mean',
        '# "With diabetes": rules.share(people["diabetes"]': '"Rare": rules.share(people["rare"]',
    }
    made = run_templates(open_study(table, horizons=[900]), "1", edits=edits).tables[
        "risk_by_group"
    ]
    exact, groups = made.exact.numbers(), table.groupby(table["age"] > 72)
    assert list(exact["Group"]) == ["No", "Yes", "F", "M"]
    assert list(exact["People"][:2]) == list(groups.size())
    assert list(exact["Age"][:2]) == pytest.approx(list(groups["age"].mean()), abs=0.05)
    # None of the old is rare, and the other group's count would say so.
    for name in ("Rare", "Mean"):
        assert [text == "–" for text in made.frame()[name]] == [True, True, False, False]


def test_the_points_of_a_calibration_plot_cover_everyone_with_a_decimal(
    patients, open_study, use, formula, run_templates
):
    use(misscvae=formula(), spline_cox=formula())
    tables = run_templates(open_study(patients(900), horizons=[900]), "3").tables
    assert all(re.match(r"\d+\.\d ", x) for x in tables["calibration_plot"].frame()["Observed"])
    for name in ("Observed", "Expected"):
        shown = tables["subgroups"].frame()[name].str.extract(r"\.(\d+)")[0]
        assert shown.str.len().nunique() == 1


def test_a_column_of_ones_own_is_matched_by_id_or_refused(patients, open_study):
    table = patients(600).assign(patid=np.arange(600)[::-1])
    study = open_study(table)
    everyone = study.everyone(study.main.horizon)

    def sizes(column):
        return [at.size for _, at in study.divide(everyone, column)]

    old = table["age"] > 72
    assert sizes(old.set_axis(table["patid"])) == sizes(old.sort_values()) == sizes(list(old))
    with pytest.raises(ValueError, match="index it by their ids in 'patid'"):
        sizes(old.set_axis(range(5, 605)))
