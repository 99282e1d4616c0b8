"""The rules, one cell at a time. test_hidden_counts.py takes a release as a whole."""

import numpy as np
import pandas as pd
import pytest

from misscvae_lite import metrics
from misscvae_lite.metrics import Estimate
from misscvae_lite.report.cells import HIDDEN, figures
from misscvae_lite.report.disclosure import EXACT, NOT_RECORDED, RARE, Rules
from misscvae_lite.report.groups import bands, changes
from misscvae_lite.report.outputs import Table
from misscvae_lite.report.pooling import pool

RULES = Rules(5)


def observed(people, events):
    return metrics.observed_risk(np.ones(people), np.arange(people) < events, 1)


def test_small_counts_are_hidden_and_the_rest_rounded():
    counts = [RULES.count(n).text for n in (0, 4, 5, 14, 15, 12_344)]
    assert counts == ["<5", "<5", "10", "10", "20", "12,340"]
    assert RULES.count(14).exact.text == EXACT.count(14).text == "14"


@pytest.mark.parametrize("threshold", [3, 4, 6, 7, 10, 11, 25])
def test_any_threshold_rounds_to_the_nearest_five_or_ten_and_shows_nothing_under_it(threshold):
    for n in range(60):
        shown = Rules(threshold).count(n).value
        if n < threshold:
            assert np.isnan(shown)
        elif not np.isnan(shown):
            assert shown % 5 == 0 and shown >= threshold and abs(shown - n) <= 5
    assert Rules(threshold).count(threshold + 4).value >= threshold


def test_a_percentage_is_true_though_its_count_is_rounded():
    pairs = [(33, 118), (3, 180), (177, 180), (180, 180), (12, 5000), (4990, 5000), (333, 20_000)]
    assert [RULES.share(*pair).text for pair in pairs] == [
        *("30 (28%)", "<5", "All but <5", "All but <5"),
        *("10 (<1%)", "4,990 (>99%)", "330 (1.7%)"),
    ]


def test_an_estimate_needs_events_and_non_events():
    slope = Estimate(1.004, -0.001, 2.5)
    assert RULES.estimate(slope, people=20, events=10).text == "1.00 (0.00 to 2.50)"
    assert RULES.estimate(slope, people=500, events=9) == HIDDEN
    assert RULES.estimate(slope, people=500, events=491) == HIDDEN
    assert RULES.estimate(np.nan, people=500, events=100) == HIDDEN


def test_a_risk_is_true_to_the_digits_shown():
    assert RULES.percent(observed(81, 25), 81, 25).value == 30.9
    assert RULES.percent(35 / 2004, 2004, 35).text == "1.7"


@pytest.mark.parametrize(
    "margin, text",
    [
        (0.05, "1.00 (0.95 to 1.05)"),
        (0.004, "1.001 (0.997 to 1.005)"),
        (0.0004, "1.0012 (1.0008 to 1.0016)"),
    ],
)
def test_an_interval_is_not_rounded_to_no_width(margin, text):
    ratio = Estimate(1.0012, 1.0012 - margin, 1.0012 + margin)
    assert RULES.estimate(ratio, people=10**7, events=10**6).text == text


@pytest.mark.parametrize(
    "sign, beyond, labels",
    [(1, 200, ["7 against 0"]), (-1, 200, ["0 against -7"]), (1, 13, [])],
)
def test_a_quantity_with_equal_quartiles_is_set_against_the_values_beyond(sign, beyond, labels):
    values = pd.Series([0] * 1000 + [sign * (1 + n % 13) for n in range(beyond)], name="visits")
    had = pd.Series(values.index % 2 == 0)
    found = changes(values + 0.0, had, Rules(5, frozenset(["visits"])))
    assert [change.label for change in found] == labels


def test_quartiles_hide_small_groups_and_never_show_an_extreme():
    assert RULES.quartiles(pd.Series([*range(19), np.nan])) == HIDDEN
    values = pd.Series([*np.linspace(10_000, 20_000, 20), 987_654.321])
    assert RULES.quartiles(values).text == "15,300 [12,600, 17,900]"


def test_a_year_stays_a_year():
    years = pd.Series(np.repeat(np.arange(2003, 2020), 10), name="year")
    assert RULES.quartiles(years).text == "2011 [2007, 2015]"
    assert RULES.quartiles(years * 0 + 2013).text == "2013 [2013, 2013]"
    assert (
        list(bands(years, Rules(5, frozenset(["year"]))).cat.categories)[1] == "2008 to under 2014"
    )
    assert [figures(x) for x in (0.012345, 1234.5, -0.0)] == ["0.0123", "1230", "0"]


def test_a_rare_category_loses_its_name_and_is_no_remainder():
    values = pd.Series(["a"] * 30 + ["b"] * 8 + ["secret"] * 3 + [None] * 6, name="ethnicity")
    rules = Rules(5, frozenset(["ethnicity"]))
    counts = rules.categories(values).value_counts().to_dict()
    assert counts == {"a": 30, f"b + {RARE}": 11, NOT_RECORDED: 6}
    numbers = rules.categories(pd.Series([10.0, 2.0] * 5, name="ethnicity"))
    assert list(numbers.cat.categories) == ["2", "10"]


def test_small_groups_that_would_give_each_other_away_take_in_another():
    def pooled(**sizes):
        groups = pd.Series(np.repeat(list(sizes), list(sizes.values())), dtype="category")
        return list(pool(groups, 5).cat.categories)

    assert pooled(a=50, b=20, c=3, d=3) == ["a", "b", "c + d"]
    assert pooled(a=50, b=20, c=4, d=4) == pooled(a=50, b=20, c=1, d=2) == ["a", "b + c + d"]


@pytest.mark.parametrize("kind", [int, "category", str])
def test_ordered_groups_merge_only_with_their_neighbours(kind):
    values = pd.Series(np.repeat([1, 2, 3, 4, 10], [8, 90, 90, 80, 7]), name="imd").astype(kind)
    groups = Rules(5, frozenset(["imd"])).categories(values)
    assert list(pool(groups, 10).cat.categories) == ["1 + 2", "3", "4 + 10"]


@pytest.mark.parametrize(
    "name, levels, printed",
    [
        ("Smoking status", ["never", "ex"], False),
        ("ethnicGroup", ["White", "Asian"], False),
        ("anything", ["Yes", "No"], True),
        ("grade", [1, 2, 3], False),
        ("doctor", ["Dr Ames", "Dr Bell"], False),
        ("smoking_adviser", ["Ames", "Bell"], False),
        ("practice", [3, 7], False),
        ("postcode", [f"N{i}" for i in range(119)], False),
        ("ethnicity", [f"text {i}" for i in range(30)], False),
    ],
)
def test_only_answers_and_the_labels_of_declared_columns_are_printed(name, levels, printed):
    values = pd.Series(levels * 6, name=name)
    labels = set(map(str, levels))
    assert set(RULES.categories(values)) & labels == (labels if printed else set())
    assert set(Rules(5, frozenset([name])).categories(values)) == labels


def test_a_table_refuses_raw_values():
    cohort = pd.DataFrame({"patid": ["a"], "age": [61]})
    for rows in (cohort, cohort.to_dict("records")):
        with pytest.raises(TypeError, match="disclosure control"):
            Table("rows", "Rows", "", rows)


def test_a_spreadsheet_has_plain_numbers_and_a_column_for_each_end():
    row = {"Group": "1,2 (a to b)", "n": RULES.count(1234), "Hidden": HIDDEN}
    row["Slope"] = RULES.estimate(Estimate(0.5, -0.25, 1.25), 99, 50)
    (found,) = Table("t", "", "", [row]).spreadsheet().to_dict("records")
    assert list(found.values()) == ["1,2 (a to b)", "1230", "", "0.50", "-0.25", "1.25"]


def test_markup_stays_text_and_the_notes_are_part_of_the_table():
    page = Table("t", "<b>", "<i>", [{"<u>": "<script>", "n": RULES.count(1)}])._repr_html_()
    table = page[page.index("<table") : page.index("</table>")]
    assert all(f"&lt;{tag}&gt;" in table and f"<{tag}>" not in page for tag in "biu")
    assert "<script>" not in page
