"""Take a release as a whole, and search for the counts that agree with all its figures.

Follow-up is complete, which is the worst case: an observed risk is then events over people.
"""

import os
import re
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import metrics
from misscvae_lite.baselines import make_method
from misscvae_lite.report import accounts
from misscvae_lite.report.cells import Cell
from misscvae_lite.report.characteristics import table_one
from misscvae_lite.report.disclosure import Rules
from misscvae_lite.report.pooling import pools

RULES, HORIZON = Rules(5), 365
SEEDS = range(int(os.environ.get("COHORTS_TO_SEARCH", 8)))
ANY_SMALL_GROUP = [(n, k) for n in range(1, 15) for k in range(n + 1)]
LEVELS = ["Large", "Middling", "Small"]


def small_cohort(seed):
    """A few hundred people, of whom 5 to 12 are in the small ethnic group."""
    rng = np.random.default_rng(seed)
    sizes = rng.integers([110, 50, 5], [260, 100, 13])
    n = sizes.sum()
    age = rng.normal(70, 5, n).round()
    died = rng.random(n) < 0.3 + (age - 70) / 60
    died[-sizes[2] :] &= died[-sizes[2] :].cumsum() < 5
    return pd.DataFrame(
        {
            "age": age,
            "a": pd.Series(rng.normal(size=n)).mask(rng.random(n) < 0.3),
            "sex": rng.choice(["F", "M"], n),
            "ethnicity": np.repeat(LEVELS, sizes),
            "duration": np.where(died, rng.integers(1, HORIZON, n), 400),
            "event": died.astype(int),
        }
    )


@cache
def risk(n, k):
    return metrics.observed_risk(np.ones(n), np.arange(n) < k, 1)


def count(n):
    return RULES.count(n).text


def cell_by_cell(n, k, expected):
    """A row under rules that round each figure by itself, as those of version 0.1.0 did."""
    if not RULES.enough(n, k):
        return count(n), count(k)
    ratios = np.round(np.array(risk(n, k)) / expected, 2)
    return count(n), count(k), *np.round(100 * np.array(risk(n, k))), *ratios


def agreeing(show, shown, expected):
    """Every (people, events) that gives this row. The searcher knows the mean prediction."""
    people, events = (int(text) if text.isdigit() else 0 for text in shown[:2])
    near = product(range(max(people - 5, 0), people + 5), range(max(events - 5, 0), events + 5))
    return {(n, k) for n, k in near if k <= n and show(n, k, expected) == shown}


def sums(*sets):
    return {tuple(map(sum, zip(*parts, strict=True))) for parts in product(*sets)}


def search(rows, agrees=lambda *groups: True):
    """Yield the small group's (people, events) that fit `rows`, the candidates for each shown row.

    A row is known by the levels that it covers, and `agrees` checks anything else that is shown.
    """
    totals = rows["all"] & sums(rows["F"], rows["M"])
    rests = {(N - n, K - k): (n, k) for (N, K), (n, k) in product(totals, rows["Large"])}
    rests = {rest: rests[rest] for rest in rests.keys() & rows.get("Middling + Small", rests)}
    for n, k in rows.get("Small") or ANY_SMALL_GROUP:
        splits = [(large, (N - n, K - k), (n, k)) for (N, K), large in rests.items()]
        if any(s[1] in rows.get("Middling", {s[1]}) and agrees(*s) for s in splits):
            yield n, k


def members(table, name):
    if name == "all":
        return table["age"].notna()
    return table["sex"].eq(name) | table["ethnicity"].isin(name.split(" + "))


def size(table, name):
    return int(members(table, name).sum()), int(table["event"][members(table, name)].sum())


def in_doubt(found, truth):
    """Whether the events could be something else."""
    events = set()
    for _, k in found:
        events.add(k)
        if len(events) > 1:
            return True
    assert truth[1] in events  # or the search itself is at fault
    return False


def test_the_search_breaks_rules_that_round_each_figure_by_itself():
    broken = 0
    for seed in SEEDS:
        table, rows = small_cohort(seed), {}
        for name in ["all", "F", "M", *LEVELS]:
            expected = 0.3 + (table["age"][members(table, name)].mean() - 70) / 60
            rows[name] = agreeing(
                cell_by_cell, cell_by_cell(*size(table, name), expected), expected
            )
        broken += not in_doubt(search(rows), size(table, "Small"))
    print(f"Hidden counts were worked out in {broken} of {len(SEEDS)} cohorts.")
    assert broken >= len(SEEDS) / 4


@cache
def withheld(*groups):
    """The levels whose counts by outcome a release would withhold, if these were the truth."""
    levels = pd.Series(np.repeat(LEVELS, [n for n, _ in groups]), dtype="category")
    died = pd.Series(np.concatenate([np.arange(n) < k for n, k in groups]))
    return [level for pool in pools(levels, 5, died) if len(pool) > 1 for level in pool]


def searches(table, tables):
    """What a release leaves possible, even if every count that it shows were known exactly."""
    shown = {"all", *(row["Group"] for row in tables["subgroups"].rows)}
    if not {"F", "M", "Large"} <= shown:
        return None  # so few events that nothing is shown by ethnic group
    exact = {
        name: {size(table, name)} for name in shown & {"all", "F", "M", *LEVELS, "Middling + Small"}
    }
    cells = tables["characteristics"].frame().query("Characteristic == 'Ethnicity'")
    dashes = list(cells["Level"][cells["With the outcome"] == "–"])

    def agrees(large, middling, small):
        return small[0] == size(table, "Small")[0] and withheld(large, middling, small) == dashes

    assert cells["With the outcome"][cells["Level"].str.contains("Small")].isin(["–"]).all()
    assert agrees(*(size(table, level) for level in LEVELS))
    return search(exact, agrees)


def test_the_search_leaves_every_hidden_count_in_doubt(open_study, use, formula, run_templates):
    use(misscvae=formula(3), spline_cox=formula(3, 0.5))
    searched, options = 0, {"subgroups": ["sex", "ethnicity"], "print_labels": "ethnicity"}
    for seed in SEEDS:
        table = small_cohort(seed)
        tables = run_templates(open_study(table, horizons=[HORIZON], **options), "13").tables
        if found := searches(table, tables):
            assert in_doubt(found, size(table, "Small")), seed
            searched += 1
    print(f"{searched} searches of {len(SEEDS)} cohorts left the hidden counts in doubt.")
    assert searched >= 0.85 * len(SEEDS)


def contents(release):
    return {path.name: path.read_bytes() for path in release.rglob("*") if path.is_file()}


def test_whether_a_hidden_person_died_changes_no_byte_of_the_release(
    open_study, use, formula, run_templates
):
    """The stand-in methods ignore the group. Every table and curve is compared."""
    people = 8
    use(misscvae=formula(3), spline_cox=formula(3, 0.5))
    table = small_cohort(people).replace({"Small": "Middling"})
    middling = table[table["ethnicity"] == "Middling"]
    alive, dead = (middling.index[middling["event"] == event] for event in (0, 1))
    releases, exact = [], []
    options = {"horizons": [HORIZON], "print_labels": "ethnicity", "subgroups": ["ethnicity"]}
    for small in (alive[:people], alive[1:people].append(dead[:1])):
        labels = table["ethnicity"].mask(table.index.isin(small), "Small")
        made = run_templates(open_study(table.assign(ethnicity=labels), **options))
        releases.append(contents(made.folder)), exact.append(contents(made.private))
    assert releases[0] == releases[1]
    assert exact[0]["table_01_characteristics.csv"] != exact[1]["table_01_characteristics.csv"]


def test_no_knot_counts_the_events_at_a_visit():
    """Evenly spread, seven events on one day would put any knot in it at a seventh."""
    days = np.repeat(np.arange(1.0, 61), 7)
    y = pd.DataFrame({"duration": np.r_[days, [60.0] * 4000], "event": 1 * (np.arange(4420) < 420)})
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=len(y))})
    knots = 60 * make_method("cox").fit(X, y).hazards_.knots[1:-1].numpy()
    assert np.median(np.abs(7 * knots - np.round(7 * knots))) > 0.05


def test_every_released_estimate_is_the_private_one_to_the_digits_shown(
    open_study, use, formula, run_templates
):
    use(misscvae=formula(3), spline_cox=formula(3, 0.5))
    study = open_study(small_cohort(1), horizons=[100, HORIZON], print_labels="ethnicity")
    tables = list(run_templates(study).tables.values())
    rows = [row for table in tables for part in (table, *table.parts.values()) for row in part.rows]
    cells = [c for row in rows for c in row.values() if isinstance(c, Cell) and c.exact]
    shown = [c for c in cells if np.isfinite(c.value) and not c.is_count and "<" not in c.text]
    for cell in shown:
        step = 10.0 ** -len((cell.plain or cell.text).split()[0].partition(".")[2])
        for end in ("value", "low", "high"):
            true = getattr(cell.exact, end)
            assert getattr(cell, end) == pytest.approx(true, abs=0.56 * step, nan_ok=True), cell
    assert len(shown) > 200


def test_a_few_events_between_two_horizons_cannot_be_counted(
    open_study, use, formula, run_templates
):
    use(misscvae=formula(3), spline_cox=formula(3))
    table = small_cohort(0)
    earlier = int(table["duration"][table["event"] == 1].nlargest(3).min())
    tables = run_templates(open_study(table, horizons=[earlier, HORIZON])).tables
    rows = tables["calibration"].frame().query("Method == 'Spline Cox'")
    assert [set(row) == {"–"} for row in rows[["Events", "Observed", "O/E"]].to_numpy()] == [
        True,
        False,
    ]
    curves = tables["decision_curves"].numbers().groupby("Panel", sort=False)["Net benefit"].count()
    assert curves.iloc[0] == 0 < curves.iloc[1]
    times = tables["incidence"].numbers()["Time (days)"]
    assert np.histogram(table["duration"][table["event"] == 1], times)[0].min() >= 4


def test_a_few_exclusions_leave_no_trace_in_the_flow(open_study):
    table, flows = small_cohort(0)[:154], []
    for blank in (0, 1, 4):
        extra = table[:blank].assign(duration=np.nan)
        flows.append(accounts.flow(open_study(pd.concat([table, extra], ignore_index=True))))
    assert flows[0].record() == flows[1].record() == flows[2].record()
    assert flows[2].exact.rows[0]["Remaining"].text == "158"


def test_a_few_people_without_a_risk_leave_no_trace_in_the_counts(
    open_study, use, formula, run_templates
):
    use(misscvae=formula(3), spline_cox=formula(3, needs="b"))
    table = small_cohort(0)
    table = table.drop(table.index[table["event"] == 1][45:])  # one fewer would round down
    table["b"] = (
        table["a"]
        .fillna(0)
        .mask(table.index.isin([table["event"].idxmax(), *table.index[table["event"] == 0][:11]]))
    )
    tables = run_templates(open_study(table, horizons=[HORIZON]), "3").tables
    assert list(tables["calibration"].frame()["Events"]) == ["50", "–"]
    assert list(tables["calibration"].exact.frame()["Events"]) == ["45", "44"]
    groups = tables["subgroups"]
    both = groups.frame().assign(n=groups.exact.frame()["People"]).groupby(["By", "Group"])
    withheld = both["Observed"].last() == "–"
    assert withheld.all() and "–" not in set(both["Observed"].first())


def test_one_event_in_a_third_region_leaves_no_trace(open_study, use, formula, run_templates):
    use(misscvae=formula(3), spline_cox=formula(3))
    table, shown = small_cohort(0), []
    dead, alive = (table.index[table["event"] == event] for event in (1, 0))
    region = pd.Series("London", table.index).mask(
        table.index.isin([*dead[:25], *alive[:45]]), "North East"
    )
    for islander in (dead[0], alive[0]):  # either would tip a count that ends in 5
        there = table.assign(region=region.mask(table.index.isin([islander, *alive[1:9]]), "Isle"))
        tables = run_templates(open_study(there, horizons=[HORIZON], shift=True)).tables
        counts = tables["calibration"].frame()[["People", "Events", "Observed", "O/E"]]
        shown.append([counts.to_dict(), tables["sizes"].rows])
    assert shown[0] == shown[1]


def test_a_small_group_of_the_users_own_is_withheld_with_another(open_study):
    study = open_study(table := small_cohort(0))
    oldest = table["age"].rank(method="first", ascending=False)
    by = {"Oldest": oldest <= 2, "Old": oldest.between(3, 50), "Others": oldest > 50}
    cells = table_one(study, by).frame()
    assert set(cells["Oldest"]) == set(cells["Old"]) == {"–"}
    assert re.fullmatch(r"\d+0", cells["Others"][0])
