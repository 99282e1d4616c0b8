"""Tables that are not one unweighted row per person, followed from time 0."""

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import Meaning
from misscvae_lite.data.checks.before_fit import check_training
from misscvae_lite.data.checks.sampling import evident_weights
from misscvae_lite.data.public import survival_dataset
from misscvae_lite.data.reading.patients import Roles, read_patients

RNG = np.random.default_rng(0)
N = 2000
AGE = RNG.uniform(40, 80, N)
TIME, END = RNG.exponential(25 / np.exp(0.06 * (AGE - 60))), RNG.uniform(2, 12, N)
Y = pd.DataFrame({"duration": np.minimum(TIME, END), "event": (TIME < END) * 1})
X = pd.DataFrame({"age": np.floor(AGE), "sex": RNG.integers(2, size=N)})
X = X.assign(**{name: RNG.normal(50, 9, N).round(1) for name in ("hdl", "egfr", "hba1c")})
SURVEY, BODY = RNG.lognormal(10, 0.9, N), RNG.normal(80, 14, N).round(1)
DESIGN = np.where(Y["event"] == 1, 1, 10)
AT_EXIT = Y.assign(duration=AGE + Y["duration"])


def stop(X, y=Y, weights=None, **meaning):
    with pytest.raises(ValueError, match=r"Column|rows|One row") as raised:
        check_training(X, y, Meaning(**meaning), weights)
    return str(raised.value)


def from_r(name, duration, event, *dropped):
    table = survival_dataset(name)
    y = table[[duration, event]].set_axis(["duration", "event"], axis=1)
    return table.drop(columns=[duration, event, *dropped]), y


@pytest.fixture
def read(tmp_path):
    def read(X, y=Y, vouched=(), **roles):
        pd.concat([X, y], axis=1).to_csv(tmp_path / "table.csv", index=False)
        return read_patients(tmp_path / "table.csv", Roles(**roles), known_at_start=vouched)

    return read


NAMES = """sampling_weight sample_wt svy_wgt pweight ipw iptw_stabilised ipcw wtmec2yr WTINT2YR
    WTSAF2YR perwt finalwt _LLCPWT SurveyWeight weights""".split()
WEIGHTS = [(name, SURVEY) for name in NAMES] + [
    ("weight", SURVEY),
    ("wt", SURVEY / SURVEY.mean()),
    ("wt", np.exp(np.abs(np.log(SURVEY) - 10))),
    ("sw", np.where(AGE > 60, 1, 4.5)),
    ("inv_prob", SURVEY),
    ("weight", np.where(Y["event"] == 1, 1, 2)),
    ("f", DESIGN),
    ("f", DESIGN / DESIGN.mean()),
    ("f", np.where(X["sex"] == 1, DESIGN, 1)),
    ("f", np.where(RNG.random(N) < 0.1, 10, DESIGN)),
]


@pytest.mark.parametrize(("name", "values"), WEIGHTS)
def test_undeclared_weights_stop_with_the_true_remedy(name, values):
    message = stop(X.assign(**{name: values}))
    assert f"{name!r} looks like sampling weights" in message
    assert "sample_weight=" in message
    assert "drop" not in message
    assert name not in check_training(X.assign(**{name: values}), Y, Meaning(weight=name), values)


def test_the_weight_of_a_body_is_a_predictor():
    bodies = dict.fromkeys("weight wt weight_kg final_weight pweight dry_wt".split(), BODY)
    bodies |= {"wt.loss": BODY - 80, "birth_weight": 42 * BODY, "Wgt": 42 * BODY, "pwt": BODY / 8}
    table = X.assign(**bodies, w=1 + X["age"] % 3)
    assert list(check_training(table, Y, Meaning())) == list(table)
    labels = Y["event"].map({0: "alive", 1: "dead"})
    assert evident_weights(table.assign(ipw=SURVEY, f=DESIGN), labels) == ["ipw", "f"]


def test_a_second_column_of_weights_is_to_be_dropped_and_any_can_be_vouched_for():
    table = X.assign(wtint2yr=SURVEY)
    assert "already weighted, so drop it" in stop(table, weights=SURVEY)
    assert "wtint2yr" in check_training(table, Y, Meaning(known_at_start=["wtint2yr"]))


def test_dropped_weights_stop_only_if_they_move_the_risk(read):
    table = X.assign(f=DESIGN, svywt=SURVEY)
    weighted = np.average(Y["event"], weights=DESIGN)
    with pytest.raises(ValueError, match=f"'f' is left out.* {weighted:.1%} once weighted"):
        read(table, drop=["f", "svywt"])
    assert read(table, drop=["f", "svywt"], vouched=["f"]).meaning.known_at_start == []
    declared = read(table, drop=["svywt"], weight="f")
    assert declared.predictors == list(X)
    assert declared.table["f"].tolist() == DESIGN.tolist()


def test_one_row_may_not_hold_a_tenth_of_the_weight():
    check_training(X, Y, Meaning(), np.r_[0.09, np.full(N - 1, 0.91 / (N - 1))])
    message = stop(X, weights=np.r_[0.11, np.full(N - 1, 0.89 / (N - 1))])
    assert "11%" in message
    assert "trim" in message


@pytest.mark.parametrize(
    ("entry", "end", "difference"),
    [
        (AGE, AT_EXIT["duration"], "duration - x"),
        (np.floor(AGE), np.floor(AT_EXIT["duration"]), "duration - x"),
        (AGE.round(), AT_EXIT["duration"], "duration - x"),
        (AGE, np.floor(AT_EXIT["duration"]), "duration - x"),
        (AGE, np.round(365 * AT_EXIT["duration"]), "duration - 365.25 * x"),
        (np.floor(AGE), 12 * AT_EXIT["duration"], "duration - 12 * x"),
        (AGE - 40, AT_EXIT["duration"] - 40, "duration - x"),
    ],
)
def test_an_entry_time_is_told_by_its_values(entry, end, difference):
    table = X.drop(columns="age").assign(x=entry)
    assert f"time since entry ({difference})" in stop(table, Y.assign(duration=end))


@pytest.mark.parametrize(("per_year", "written"), [(12, "12"), (365.25 / 7, "52.179")])
def test_the_remedy_converts_an_age_to_the_unit_of_the_duration(per_year, written):
    y = AT_EXIT.assign(duration=per_year * AT_EXIT["duration"])
    assert f"(duration - {written} * age)" in stop(X, y)


def test_newborns_and_bands_of_weight_are_no_sampling_weights():
    preterm = np.random.default_rng(1).lognormal(0.3, 0.35, N).round(2)
    assert evident_weights(pd.DataFrame({"wt": preterm, "weight": 1 + np.arange(N) % 4})) == []


def test_a_dropped_entry_stops_and_a_dropped_earlier_event_does_not(read):
    with pytest.raises(ValueError, match="delayed entry"):
        read(X, AT_EXIT, drop=["age"])
    with pytest.raises(ValueError, match="starts where 'start' ends"):
        read(*from_r("heart", "stop", "event", "id"), drop=["start"])
    read(X.assign(stay=Y["duration"] * RNG.random(N)), drop=["stay"])
    read(*from_r("rotterdam", "dtime", "death"), drop=["pid", "rtime", "recur"])


@pytest.mark.parametrize("unit", [None, "years"])
def test_durations_that_are_ages_stop_until_they_are_vouched_for(unit):
    table = X.drop(columns="age")
    assert "looks like an age" in stop(table, AT_EXIT, time_unit=unit)
    check_training(table, AT_EXIT, Meaning(unit, known_at_start=["duration"]).of(table.columns))
    check_training(table, AT_EXIT, Meaning("months"))


def test_follow_up_that_merely_exceeds_a_predictor_passes():
    table = X.assign(visits=RNG.poisson(2, N), chance=np.exp(-np.exp(0.06 * (AGE - 80))))
    for duration in (Y["duration"] * 365, Y["duration"] * 365 + 90, Y["duration"] + 1):
        check_training(table, Y.assign(duration=duration), Meaning())


@pytest.mark.parametrize(
    "roles", [{"id": "id"}, {"drop": ["id"]}, {"practice": "id"}, {"categorical": ["id"]}, {}]
)
def test_a_repeated_id_stops_whatever_it_is_declared_as(read, roles):
    with pytest.raises(ValueError, match=r"repeats an id.* one row per person.*later") as raised:
        read(*from_r("pbcseq", "futime", "status"), **roles)
    assert "drop it" not in str(raised.value)


def test_a_repeated_id_stops_in_python_and_under_another_name(read):
    table, y = from_r("pbcseq", "futime", "status")
    assert "repeats an id" in stop(table, y, id="id")
    assert "repeats an id" in stop(table.set_index("id"), y)
    y["duration"] -= table["day"]
    with pytest.raises(ValueError, match="share their value of 'study_no'"):
        read(table[["id", "bili"]].rename(columns={"id": "study_no"}), y, drop=["study_no"])


def test_a_bootstrap_sample_and_the_ids_of_groups_pass(read):
    rows = RNG.integers(N, size=N)
    table, y = (part.iloc[rows].reset_index(drop=True) for part in (X.assign(id=X.index), Y))
    check_training(table, y, Meaning(id="id"))
    assert len(read(table, y, id="id").table) == len(read(table, y, drop=["id"]).table) == N
    groups = {"household_id": X.index // 2, "pracid": X.index % 40, "match_id": X.index // 5}
    read(X.assign(**groups), drop=list(groups))
    table, y = from_r("nafld1", "futime", "status")
    nafld = read(table, y, drop=["id", "case.id"])
    check_training(nafld.table, nafld.y, nafld.meaning)


def test_one_person_drawn_many_times_is_no_pile_of_a_code():
    oldest = X.assign(age=X["age"].mask(X.index == 0, 99))
    drawn = np.r_[np.random.default_rng(2).integers(N, size=N), [0] * 20]
    assert len(check_training(oldest.iloc[drawn], Y.iloc[drawn], Meaning())) == len(drawn)
    assert "pile of 99" in stop(X.assign(age=X["age"].mask(X.index < 20, 99)))


def test_visits_are_found_without_their_id():
    table, y = from_r("pbcseq", "futime", "status", "id")
    assert "at the same duration also share 'age'" in stop(table, y)
    y["duration"] -= table["day"]
    assert "once 'day' is added" in stop(table, y)
    assert "share their value of 'age'" in stop(table.drop(columns="day"), y)
    check_training(table.drop(columns="day"), y, Meaning(known_at_start=["age"]))


@pytest.mark.parametrize("spread", [0, 0.4])
def test_stacked_landmarks_are_found_without_their_id(spread):
    parts, latest = [X.join(Y)], X
    for year in (1, 2, 3):
        later = year + RNG.uniform(-spread, spread, N)
        retested = (RNG.random(X.shape) < 0.3) & ~X.columns.isin(["age", "sex"])
        latest = latest.mask(retested, RNG.normal(50, 9, X.shape).round(1))
        rows = latest.assign(age=np.floor(AGE + later)).join(Y - np.outer(later, [1, 0]))
        parts.append(rows[rows["duration"] > 0])
    stacked = pd.concat(parts).sample(frac=1, random_state=0)
    assert "once 'age' is added to the duration" in stop(stacked[X.columns], stacked[Y.columns])


@pytest.mark.parametrize("seed", range(10))
def test_families_areas_and_derived_columns_are_not_one_person(seed):
    rng = np.random.default_rng(seed)
    family, area = np.arange(N) // rng.choice([2, 5]), rng.integers(200, size=N)
    shared = {"age": AGE[family], "sex": X["sex"].to_numpy()[family], "income": SURVEY[family]}
    table = X.assign(**shared, pollution=BODY[area], deprivation=AGE[area] - 60)
    table = table.assign(ratio=X["hdl"] / X["egfr"], birth_year=2010 - table["age"].round())
    frailty = rng.normal(size=N)[family] + rng.normal(size=N)[area] / 2
    time = rng.exponential(25 / np.exp(0.06 * (table["age"] - 60) + frailty))
    duration = np.ceil(np.minimum(time, END[family]) * rng.choice([12, 365]))
    y = pd.DataFrame({"duration": duration, "event": (time < END[family]) * 1})
    check_training(table, y, Meaning())


@pytest.mark.parametrize("visits", [1, 2])
def test_visits_are_found_among_more_cases_than_are_compared(visits):
    rng, n = np.random.default_rng(0), 30_000
    people = pd.DataFrame(rng.normal(size=(n, 3)).round(2), columns=["height", "hdl", "egfr"])
    y = pd.DataFrame({"duration": rng.integers(1, 5000, n), "event": 1})
    rows = rng.permutation(np.arange(n).repeat(visits))
    table = people.iloc[rows].assign(sbp=rng.normal(130, 15, len(rows)).round())
    if visits == 1:
        assert len(check_training(table, y.iloc[rows], Meaning())) == n
    else:
        assert "several rows" in stop(table, y.iloc[rows])
