"""A validation's advice, at made-up sites where the remedy that works is known."""

import re

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import MissCVAE
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.report.workspace import Workspace
from misscvae_lite.study.design import EXISTING_RISKS

HORIZON = 1000
#: The log hazard at each site, from age, a test, another test and being male.
SITES = {
    "same": lambda age, a, b, male: 0.7 * age + 0.5 * a + 0.8 * male,
    "doubled": lambda age, a, b, male: 0.7 * age + 0.5 * a + 0.8 * male + np.log(2),
    "reversed": lambda age, a, b, male: 0.7 * age + 0.5 * a + 0.8 * (1 - male),
    "curved": lambda age, a, b, male: 1.2 * np.abs(age) + 1.2 * np.abs(b) - 1.5,
}


def site(kind, n, seed):
    rng = np.random.default_rng(seed)
    age, a, b = rng.normal(size=(3, n))
    male = rng.integers(2, size=n)
    event = rng.exponential(6000 / np.exp(SITES[kind](age, a, b, male)))
    left = rng.uniform(1, 4000, n)
    return pd.DataFrame(
        {
            "age": (60 + 10 * age).round(1),
            "a": np.where(rng.random(n) < 0.2, np.nan, a),
            "b": b,
            "sex": np.where(male, "M", "F"),
            "duration": np.ceil(np.minimum(event, left)),
            "event": (event < left).astype(int),
        }
    )


def develop(folder, seed=0):
    table = site("same", 5000, seed)
    X, y = table.drop(columns=["duration", "event"]), table[["duration", "event"]]
    MissCVAE(random_state=0, verbose=False).fit(X, y, meaning=Meaning("days")).save(folder)
    return folder


def with_score(table, factor=1.0):
    """Add the risks of the development site, with its hazards multiplied."""
    linear = SITES["same"]((table["age"] - 60) / 10, table["a"].fillna(0), 0, table["sex"] == "M")
    return table.assign(score=-np.expm1(-factor * np.exp(linear) * HORIZON / 6000))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return develop(tmp_path_factory.mktemp("developed") / "model")


def decimals(text):
    return set(re.findall(r"\d+\.\d+", text))


def assert_quotes_the_tables(made):
    cells = [str(cell) for t in made.tables.values() for row in t.rows for cell in row.values()]
    quoted = decimals(made.findings["Advice"].text)
    shown = np.array(list(map(float, decimals(" ".join(cells)))))
    assert quoted
    for number in quoted:  # a table may give more decimals
        assert np.abs(shown - float(number)).min() < 0.56 * 10.0 ** -len(number.partition(".")[2])


@pytest.mark.parametrize(
    "kind, advice, command",
    [
        ("same", "Use it as it is", "No remedy gains enough"),
        ("doubled", "Recalibrate", "misscvae validate MODEL STUDY.yml --recalibrate FOLDER"),
        ("curved", "Refit", "--refit FOLDER"),
    ],
)
def test_the_advice_is_the_remedy_that_works(
    model, write_study, run_templates, kind, advice, command
):
    file = write_study(site(kind, 1500, seed=1), horizons=HORIZON)
    text = run_templates(Workspace(file, model=model), "3").findings["Advice"].text
    assert text.startswith(f"MissCVAE (default): {advice}") and command in text


def test_a_reversed_effect_needs_an_update_and_every_remedy_has_its_rows(
    model, write_study, run_templates
):
    file = write_study(site("reversed", 1500, seed=1), horizons=HORIZON)
    made = run_templates(Workspace(file, model=model), "23")
    text, saved = made.findings["Advice"].text, "MissCVAE (default)"
    assert text.startswith(f"{saved}: Update") and "--update FOLDER" in text
    assert_quotes_the_tables(made)
    labels = {f"{saved}, recalibrated", f"{saved}, updated", "MissCVAE, refitted here"}
    for name in ("discrimination", "accuracy", "calibration"):
        assert labels <= {row["Method"] for row in made.tables[name].rows}
    assert labels <= {row["Compared with"] for row in made.tables["paired"].rows}
    by_sex = made.tables["subgroups"].numbers().query("By == 'Sex'")
    ratios = by_sex.set_index([by_sex["Method"].str.split(", at ").str[0], "Group"])["O/E"]
    assert labels <= set(ratios.index.levels[0])
    assert ratios[f"{saved}, recalibrated", "F"] > 1.5 > 0.7 > ratios[f"{saved}, recalibrated", "M"]
    updated = by_sex[by_sex["Method"].str.contains("updated")]
    assert (updated["O/E low"] < 1).all() and (updated["O/E high"] > 1).all()
    drawn = {row["Line"] for row in made.tables["decision_curves"].rows}
    assert labels & drawn == {f"{saved}, updated"}


def test_a_large_error_in_a_subgroup_counts_where_the_brier_score_is_in_doubt(
    root, write_study, run_templates, tmp_path
):
    train, local = (
        pd.read_csv(root / f"tests/cases/model/update_forgets_event_codes/{name}.csv")
        .rename(columns={"days": "duration"})
        .assign(event=lambda table: 1 - table.pop("status"))
        for name in ("train", "local")
    )
    y = train[["duration", "event"]]
    X = train.drop(columns=["patid", *y])
    MissCVAE(random_state=0, verbose=False).fit(X, y, meaning=Meaning("days")).save(tmp_path / "m")
    local["sex"] = local["sex"].map({"F": "M", "M": "F"})
    made = run_templates(Workspace(write_study(local, horizons="5 y"), model=tmp_path / "m"), "3")
    text = made.findings["Advice"].text
    assert ": Update it" in text and "Chance could explain that fall" in text


@pytest.mark.parametrize(
    "kind, factor, dropped, advice",
    [
        ("same", 1, ["age", "a", "b", "sex"], "Use it .* the cohort has no predictors"),
        ("same", 0.4, ["age", "a", "b", "sex"], r"Recalibrate .* logit\(new risk\) = "),
        ("reversed", 1, [], "Refit: .* misscvae run"),
        ("curved", 1, ["age", "a", "b", "sex"], "Refit, .* no better than chance"),
    ],
)
def test_a_column_of_risks_is_advised_on_the_remedies_that_exist_for_it(
    write_study, run_templates, kind, factor, dropped, advice
):
    table = with_score(site(kind, 1500, seed=2), factor).drop(columns=dropped)
    table.loc[:99, "score"] = np.nan
    column = {"Old": {"column": "score", "horizon": HORIZON, "scale": "proportion"}}
    study = Workspace(write_study(table, existing_risks=column), model=EXISTING_RISKS)
    made = run_templates(study, "23")
    text = made.findings["Advice"].text.replace("`", "")
    assert re.match(f"Old: {advice}", text)
    assert "Updating could not be tried: that needs a saved model" in text
    assert_quotes_the_tables(made)
    assert {row["People"].value for row in made.tables["calibration"].rows} == {1400}


def test_with_a_model_that_cannot_be_updated_and_few_events_the_advice_says_so(
    write_study, run_templates, tmp_path
):
    table = site("same", 200, seed=0)
    y = table[["duration", "event"]]
    other = MissCVAE(head="desurv", n_networks=1, random_state=0, verbose=False)
    other.fit(table.drop(columns=list(y)), y, meaning=Meaning("days")).save(tmp_path / "m")
    file = write_study(site("same", 70, seed=3), horizons=HORIZON)
    made = run_templates(Workspace(file, model=tmp_path / "m"), "23")
    text = made.findings["Advice"].text
    assert "Updating could not be tried: only MissCVAE with its default head" in text
    assert "Refitting could not be tried: there are too few events" in text
    assert "With under 100 events" in text
    assert not re.search(
        "updated|refitted", str(made.tables["accuracy"].frame()["Method"].tolist())
    )


def test_the_remedies_withhold_what_the_column_does_when_two_people_have_no_risk(
    write_study, run_templates
):
    table = with_score(site("doubled", 600, seed=4)).drop(columns=["age", "a", "b"])
    table.loc[:1, "score"] = np.nan
    column = {"Old": {"column": "score", "horizon": HORIZON, "scale": "proportion"}}
    made = run_templates(
        Workspace(write_study(table, existing_risks=column), model=EXISTING_RISKS), "3"
    )
    counts = made.tables["calibration"].frame()[["People", "Events", "Observed", "Expected", "O/E"]]
    assert len(counts) == 3 and (counts == "–").all(axis=None)
    advice = made.findings["Advice"]
    assert "the line in the private report" in advice.text and "O/E goes" not in advice.text
    assert re.search(r"logit\(new risk\) = \d", advice.exact.text)
