"""How often the checks before a prediction stop sound data, and catch spoiled data.

Run `python -m benchmarks.alarms`. Each public cohort is split by site, by period, by age and by
outcome. A group is checked against a profile of everyone else, as a new table would be. The checks
read only that profile, so no model is fitted.
"""

import time
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from benchmarks.record import store
from book.experiments.cohorts import nhanes, physionet2012
from misscvae_lite.data import load_pbc, load_support2
from misscvae_lite.data.checks.screening import screen
from misscvae_lite.data.kinds import FEWEST
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.pooled_table import pool_table
from misscvae_lite.data.profile import Profile

SEED, SMALL = 0, 20
FAULTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "Spoiled: times 10": lambda values: values * 10,
    "Spoiled: divided by 10": lambda values: values / 10,
    "Spoiled: times 2.2": lambda values: values * 2.2,
    "Spoiled: a tenth are 999": lambda values: values.mask(values.index % 10 == 0, 999),
    "Spoiled: a tenth are -9": lambda values: values.mask(values.index % 10 == 0, -9),
}


def cohorts() -> Iterator[tuple[str, pd.DataFrame, pd.DataFrame, pd.Series]]:
    """Each cohort's name, predictors, outcomes, and everyone's site or period."""
    X, y, unit = physionet2012().for_tuning()
    yield "PhysioNet", X.drop(columns="unit").rename(columns={"Age": "age"}), y, unit
    yield "NHANES", *nhanes().for_tuning()
    X, y = load_support2()
    yield "SUPPORT", X.drop(columns="dzgroup"), y, X["dzgroup"]
    X, y = load_pbc()
    yield "PBC", X, y, pd.Series(np.where(X.index < 312, "trial", "outside the trial"))


def groups(X: pd.DataFrame, y: pd.DataFrame, site: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    for name in site.unique():
        yield "Sound: a site or period", site == name
    yield "Sound: the oldest fifth", X["age"] >= X["age"].quantile(0.8)
    deaths = y["duration"].where(y["event"] == 1)
    yield "Sound: the earliest deaths", deaths <= deaths.quantile(0.25)


def check(X: pd.DataFrame, profile: Profile) -> tuple[list[str], float]:
    """Return the predictors that stop the prediction, and the share of rows with an odd value."""
    stops, marked = [], np.zeros(len(X), dtype=bool)
    for name, summary in profile.predictors.items():
        try:
            screened = screen(X[[name]], Profile(profile.people, {name: summary}), Meaning())
            marked |= np.array(screened.notes()) != ""
        except ValueError:
            stops.append(name)
    return stops, float(marked.mean())


def main() -> None:
    started, rows = time.perf_counter(), []
    for cohort, X, y, site in cohorts():
        for kind, members in groups(X, y, site):
            profile = Profile.of(pool_table(X[~members], FEWEST))
            for table in (X[members], X[members].sample(SMALL, random_state=SEED)):
                stops, marked = check(table, profile)
                absent = [name for name in stops if table[name].isna().all()]
                rows.append(
                    {
                        "cohort": cohort,
                        "table": kind if len(table) > SMALL else f"Sound: {SMALL} patients",
                        "checked": X.shape[1],
                        "stopped": len(stops) - len(absent),
                        "blank_throughout": len(absent),
                        "rows_marked": round(marked, 4),
                        "predictors": " ".join(stops),
                    }
                )
        profile, new = Profile.of(pool_table(X[::2], FEWEST)), X[1::2].reset_index(drop=True)
        measured = [name for name in X.select_dtypes("number") if X[name].nunique() > 20]
        for fault, spoil in FAULTS.items():
            stops, _ = check(new.assign(**{name: spoil(new[name]) for name in measured}), profile)
            missed = [name for name in measured if name not in stops]
            rows.append(
                {
                    "cohort": cohort,
                    "table": fault,
                    "checked": len(measured),
                    "stopped": len(measured) - len(missed),
                    "predictors": " ".join(missed),
                }
            )
    store("alarms", pd.DataFrame(rows), [SEED], started)


if __name__ == "__main__":
    main()
