"""score.R on the tables of the benchmark of alarms: it stops where Python does, and only there."""

import re

import numpy as np
import pandas as pd
import pytest

from benchmarks import alarms
from misscvae_lite.baselines import make_method
from misscvae_lite.data import load_pbc, load_support2
from misscvae_lite.data.checks import alarms as signs
from misscvae_lite.export import check_table, export_model

ROWS = 400  # of each table, to keep the test quick
FAULTS = alarms.FAULTS | {
    "8% are 99": lambda values: values.mask(values.index % 100 < 8, 99),
    "a tenth are 9": lambda values: values.mask(values.index % 10 == 0, 9),
    "a tenth are 0": lambda values: values.mask(values.index % 10 == 0, 0),
    "a fifth times 18": lambda values: values.mask(values.index % 5 == 0, values * 18),
    "blank": lambda values: values * np.nan,
}


def support():
    X, y = (part[:3000] for part in load_support2())
    return X.drop(columns="dzgroup"), y, X["dzgroup"]


def pbc():
    X, y = load_pbc()
    return X, y, pd.Series(X.index < 312)


def tables(X, y, site):
    for _, members in alarms.groups(X, y, site):
        yield X[members][:ROWS]
        yield X[members].sample(alarms.SMALL, random_state=alarms.SEED)
    new = X[1::2].reset_index(drop=True)[:ROWS]
    for name in X.select_dtypes("number"):
        yield from (new.assign(**{name: spoil(new[name])}) for spoil in FAULTS.values())
        yield from (X.nlargest(3, name), X.nsmallest(8, name), X.nlargest(25, name))
        yield X.nsmallest(25, name)
        yield from (new[:4].assign(**{name: new[name] * 100}), new[:7].assign(**{name: 999}))
    for name in X.select_dtypes(exclude="number"):
        labels = new[name].astype(object)
        yield new.assign(**{name: labels.replace(labels.mode()[0], "renamed")})
        yield new[:4].assign(**{name: list("abcd")})


def compare(model, folder, tables, score_in_r):
    """Return the cause of each of Python's stops, or None, having checked that R does the same."""
    export_model(model, ["365"], folder / "export")
    files = [folder / f"{number}.csv" for number in range(len(tables))]
    for table, file in zip(tables, files, strict=True):
        table.to_csv(file, index=False)
    causes = []
    for table, file, found in zip(tables, files, score_in_r(folder / "export", files), strict=True):
        try:
            expected = model.predict_table(table.reset_index(drop=True), ["365"])
        except ValueError as error:
            cause = re.match(r"Column '.+?' (\w+ \w+ \w+)", str(error))
            assert isinstance(found, str) and cause[0] in found, (file, error, found)
            causes.append(cause[1])
        else:
            assert not isinstance(found, str), found
            pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-5, obj=file)
            causes.append(None)
    return causes


@pytest.mark.parametrize("cohort", [support, pbc])
def test_every_slip_and_sound_group_fares_as_in_python(cohort, score_in_r, tmp_path):
    X, y, site = cohort()
    model = make_method("mean_cox").fit(X[::2], y[::2])
    causes = compare(model, tmp_path, list(tables(X, y, site)), score_in_r)
    assert set(causes) == {None, "seems to be", "has a pile", "is coded otherwise", "is blank in"}


def test_a_threshold_changed_in_python_changes_in_r(score_in_r, tmp_path, monkeypatch):
    X, y = load_pbc()
    model = make_method("mean_cox").fit(X, y)
    blank = [X[:rows].assign(age=np.nan) for rows in (29, 30)]
    assert compare(model, tmp_path, blank, score_in_r) == [None, None]
    for module in signs, check_table:
        monkeypatch.setattr(module, "LIMITS", signs.Limits(large=30))
    assert compare(model, tmp_path, blank, score_in_r) == [None, "is blank in"]
