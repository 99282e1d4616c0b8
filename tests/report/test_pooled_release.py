"""Move people between the levels that are pooled, and nothing that may leave can change."""

import html
import os
import re

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import Meaning
from misscvae_lite.baselines import make_method
from misscvae_lite.report.workspace import Workspace

SEEDS = range(int(os.environ.get("COHORTS_TO_POOL", 3)))
PEOPLE = 500
FORMULAS = {
    "predictors": {"derived": {"burden": {"formula": "age * (1 + strokes + dialysis) / bmi"}}}
}
OPTIONS = {
    "horizons": [365],
    "folds": 2,
    "stability_refits": 1,
    "print_labels": ["ethnicity", "stage", "strokes", "unit", "job"],
    "subgroups": ["ethnicity", "stage", "strokes", "dialysis"],
}


def cohort(seed):
    """Every group in it is common."""
    rng = np.random.default_rng(seed)

    def draw(levels, *shares):
        return rng.choice(np.array(levels, dtype=object), PEOPLE, p=shares)

    frailty = rng.normal(size=PEOPLE)
    ends = rng.exponential([600 * np.exp(-frailty), [900] * PEOPLE])
    return pd.DataFrame(
        {
            "age": (70 + 6 * frailty + rng.normal(0, 4, PEOPLE)).round(),
            "bmi": rng.normal(27, 4, PEOPLE).round(1),
            "crp": np.where(rng.random(PEOPLE) < 0.3, np.nan, np.exp(frailty).round(2)),
            "troponin": np.nan,
            "sex": draw(["F", "M"], 0.6, 0.4),
            "ethnicity": draw(["White", "Asian", None], 0.65, 0.2, 0.15),
            "stage": draw(["1", "2", "3"], 0.5, 0.3, 0.2),
            "strokes": draw([0, 1], 0.8, 0.2).astype(int),
            "unit": draw([104, 230, 377], 0.5, 0.3, 0.2).astype(int),
            "job": np.where(
                np.arange(PEOPLE) < 60,
                [f"job {chr(97 + i % 6)}{chr(97 + i % 5)}" for i in range(PEOPLE)],
                "clerk",
            ),
            "dialysis": 0,
            "consented": 1,
            "region": draw(["London", "North East"], 0.7, 0.3),
            "duration": np.ceil(ends.min(axis=0)),
            "event": 1 - ends.argmin(axis=0),
        }
    )


def with_small_groups(table, threshold, rng):
    """Move up to `threshold` - 1 people from each pool's common value to a rare one."""
    table = table.copy()
    usual_bmi = table["bmi"].quantile(0.5, interpolation="lower")
    table.loc[table.index[-2 * threshold :], "bmi"] = usual_bmi
    moves = [
        ("ethnicity", "White", "Traveller"),
        ("ethnicity", "White", "Chinese"),
        ("stage", "3", "4+"),
        ("strokes", 1, 2),
        ("unit", 377, 391),
        ("job", "job aa", "job bb"),
        ("dialysis", 0, 1),
        ("consented", 1, 0),
        ("sex", "F", None),
        ("bmi", usual_bmi, np.nan),
        ("region", "London", "Isle"),
        ("event", 0, 2),
    ]
    for name, common, rare in moves if rng else []:
        pool = table.index[table[name] == common]
        table.loc[rng.permutation(pool)[: rng.integers(1, min(len(pool), threshold))], name] = rare
    if rng:
        table.loc[: rng.integers(threshold - 1), "troponin"] = rng.random()
    return table


def contents(*folders):
    files = [(folder, path) for folder in folders for path in folder.rglob("*") if path.is_file()]
    return {path.relative_to(folder).as_posix(): path.read_bytes() for folder, path in files}


@pytest.fixture
def leaves(write_study, run_templates):
    """All that a study of a table lets leave, from the real models."""

    def run(table, threshold, drawn=False, model=None):
        options = OPTIONS | {"small_cell_threshold": threshold}
        data = {"categorical": ["stage", "job"], "causes": ["death", "transplant"]}
        file = write_study(table, data=data, sections=FORMULAS, **options)
        study = Workspace(file, model=model)
        made = run_templates(study, "123" if model else "1234", drawn=drawn)
        return study, contents(made.folder, study.outputs / "export")

    return run


@pytest.mark.parametrize("threshold", [5, 10])
@pytest.mark.parametrize("seed", SEEDS)
def test_no_byte_of_the_release_or_the_export_depends_on_a_small_group(leaves, seed, threshold):
    """One cohort has no small group at all, so the release cannot even tell that there are any."""
    drawn, table = (seed, threshold) == (0, 10), cohort(seed)
    _, without = leaves(with_small_groups(table, threshold, None), threshold, drawn)
    rng = np.random.default_rng([seed, threshold])
    study, found = leaves(with_small_groups(table, threshold, rng), threshold, drawn)
    assert set(study.pooled["column"]) == {*table, "burden"} - {"age", "crp", "duration"}
    assert [name for name in without | found if without.get(name) != found.get(name)] == []
    assert {"misscvae/model/effects.csv", "spline_cox/calculator.html"} <= set(found)
    assert not any(b"ransplant" in content for content in found.values())
    assert any(name.endswith(".png") for name in found) == drawn


def test_a_group_at_the_threshold_is_seen(leaves):
    table = cohort(0)
    _, nine = leaves(table.assign(dialysis=1 * (table.index < 9)), 10)
    _, ten = leaves(table.assign(dialysis=1 * (table.index < 10)), 10)
    for name in ("index.html", "misscvae/model/values.csv", "spline_cox/model/effects.csv"):
        assert nine[name] != ten[name]
    page = ten["misscvae/for_the_output_checker.html"].decode()
    assert "<strong>10 people</strong>" in page and "<td>dialysis is 1</td><td>10</td>" in page


def test_no_byte_of_a_validation_depends_on_a_small_group(leaves, tmp_path):
    """The model has an effect for every rare value, and is updated and refitted too."""
    before = with_small_groups(cohort(8), 30, np.random.default_rng(0)).drop(columns="troponin")
    y = before[["duration", "event"]].replace({"event": {2: 0}})
    X = before.drop(columns=["region", "job", *y]).astype({"stage": "category"})
    meaning = Meaning(time_unit="days")
    make_method("misscvae").fit(X, y, meaning=meaning).save(model := tmp_path / "model")
    found = []
    for rng in (None, np.random.default_rng(1)):
        found.append(leaves(with_small_groups(cohort(9), 5, rng), 5, model=model)[1])
    assert found[0] == found[1] and b"Refitting" in found[0]["index.html"]


def test_a_validation_stops_where_pooling_would_mislead(write_study, tmp_path):
    def sick_with_rare_conditions(n, seed):
        rng = np.random.default_rng(seed)
        flags = pd.DataFrame(1 * (rng.random((n, 20)) < 0.04)).add_prefix("condition_")
        days = rng.exponential(2000 * np.exp(-flags.sum(axis=1)))
        return flags.assign(duration=np.ceil(days).clip(max=800), event=1 * (days < 800))

    table = sick_with_rare_conditions(3000, 0)
    model = make_method("cox").fit(table.iloc[:, :20], table, meaning=Meaning(time_unit="days"))
    model.save(tmp_path / "model")
    site = sick_with_rare_conditions(70, 1)
    with pytest.raises(ValueError, match="too small.*small_cell_threshold: 0"):
        Workspace(write_study(site, horizons=[700]), model=tmp_path / "model")
    private = write_study(site, horizons=[700], small_cell_threshold=0)
    assert Workspace(private, model=tmp_path / "model").pooled.empty


def test_the_checker_is_shown_every_name_and_code_in_the_files(leaves):
    table = cohort(1).assign(machine=np.arange(PEOPLE) % 25 + 8100).drop(columns="job")
    table["job"] = "clerk"
    _, files = leaves(table, 5)
    for model in ("misscvae", "spline_cox"):
        page = html.unescape(files[f"{model}/for_the_output_checker.html"].decode())
        listed = page.partition('<table id="names">')[2]
        tables = [files[f"{model}/model/{name}.csv"] for name in ("columns", "labels", "inputs")]
        codes = set(
            re.findall(
                r"(?<![\d.])(?:104|230|377|81[01]\d|812[0-4])(?!\d|\.\d*[1-9])",
                b"".join(tables).decode(),
            )
        )
        assert len(codes) >= 5
        assert [x for x in [*codes, "White", "Asian", "clerk"] if x not in listed] == []
        assert "two models of the same people" in page


def test_the_order_of_cells_changes_no_figure(open_study, use, formula, run_templates):
    """An existing risk covers all women but one, so its counts and the women's differ by one."""
    use(misscvae=formula(3), spline_cox=formula(3))
    table = cohort(2).assign(a=0.0)
    women = table.index[table["sex"] == "F"]
    table["old"] = (table["age"] / 200).where(table.index.isin(women[1:]))
    risks = {"OLD": {"column": "old", "horizon": 365, "scale": "proportion"}}
    divide_first = 'list(study.divide(main, cohort["sex"]))\njudged = main.label'
    made = []
    for edits in ({}, {"judged = main.label": divide_first}):
        study = open_study(table, horizons=[365], subgroups=["sex"], existing_risks=risks)
        made.append(run_templates(study, "3", edits=edits))
        made[-1].files = contents(made[-1].folder)
    assert made[0].files == made[1].files
    counts = made[0].tables["calibration"].frame().set_index("Method")["Events"]
    assert counts["OLD"] == "–" != counts["Spline Cox"]
    assert set(
        made[0].tables["subgroups"].frame().query("Method.str.startswith('OLD')")["Events"]
    ) <= {"–"}


def test_a_test_that_all_men_but_two_had_gives_no_risks(open_study, run_templates):
    table = cohort(2)
    men = table.index[table["sex"] == "M"]
    table["psa"] = table["bmi"].where(table.index.isin(men[2:]))
    tests = run_templates(open_study(table, horizons=[365]), "1").tables["tests"].frame()
    shown = tests.set_index("Test").filter(like="Risk").ne("–")
    assert shown.loc["CRP"].all() and not shown.loc["Psa"].any()
