"""The calculator in Chromium, with the network off: against Python, and as a clinician uses it."""

import json

import numpy as np
import pytest

from book.builder import browser as site

pytestmark = [pytest.mark.site, pytest.mark.filterwarnings("ignore:Column", "ignore:No risk")]
SCORE = """([patients, times]) => patients.map((patient, row) => {
    const { values, broken, remarks } = clean(model, new Map(Object.entries(patient)));
    if (broken.length) return null;
    const record = encode(model, values), risks = risksOf(model, record, times);
    const notes = [...remarks].flatMap(([name, own]) =>
        own.map((remark) => `Column '${name}' ${model.about[remark]}.`)).join(" ");
    if (row > 40) return { risks, notes };
    const { average, parts } = explain(model, record, times.at(-1));
    const limits = intervalOf(model, record, times);
    return { risks, notes, limits, parts: [average, ...parts.map((each) => each.part)] };
})"""


@pytest.fixture(scope="module")
def chromium():
    with site.chromium() as browser:
        yield browser


@pytest.fixture
def opened(chromium):
    pages, faults = [], []

    def open_(exported, width=site.DESKTOP):
        pages.append(page := site.tab(chromium, width))
        page.on("pageerror", faults.append)
        page.on("console", faults.append)
        page.goto((exported.folder / "calculator.html").as_uri())
        page.on("request", faults.append)
        return page

    yield open_
    for page in pages:
        page.close()
    assert not faults


def field(page, column):
    return page.locator(f'[data-column="{column}"]')


def enter(page, **entries):
    for column, value in entries.items():
        control = field(page, column)
        is_menu = control.evaluate("control => control.tagName") == "SELECT"
        (control.select_option if is_menu else control.fill)(str(value))
    page.click("button[type=submit]")


def test_the_browser_gives_pythons_risks_intervals_and_parts(exported, opened):
    model, X, times = exported.model, exported.patients, list(map(float, exported.times))
    patients = json.loads(X.to_json(orient="records", double_precision=15))
    found = opened(exported).evaluate(SCORE, [patients, times])
    X = X.replace({"=group": {"1": "01"}})  # as Python reads it alone, with no 01 in the column
    risks = model.predict_cumulative_incidence(X, times)
    limits, parts = np.stack(model.predict_interval(X, times), 2), model.explain(X[:41], times[-1])
    assert [row is None for row in found] == np.isnan(risks[:, 0]).tolist()
    notes = model.predict_table(X, times)["note"].tolist()
    for number, row in enumerate(found):
        if row:
            assert row["notes"] == notes[number]
            np.testing.assert_allclose(row["risks"], risks[number], atol=1e-5)
        if row and "parts" in row:
            widths = np.diff(limits[number])
            assert (np.abs(row["limits"] - limits[number]) <= 0.05 * widths + 1e-9).all()
            np.testing.assert_allclose(row["parts"], parts.iloc[number], atol=1e-4)


def test_a_clinician_enters_what_is_known_by_keyboard(export, opened):
    exported = export("default")
    page = opened(exported)
    assert "For a risk, enter: Age, Country" in page.inner_text("#result")
    assert page.title() == "Risk of stroke <b>" and "aged 40 to 89" in page.inner_text("header")
    known = {"age": 70, "chol": "6,0", "hdl": 1.5, "sex": "male", "country": "Wales"}
    for _ in range(page.locator("[data-column]").count()):
        page.keyboard.press("Tab")
        page.keyboard.type(
            str(known.get(page.evaluate("document.activeElement.dataset.column"), ""))
        )
    field(page, "age").press("Enter")
    patient = exported.patients[:1].map(lambda _: np.nan).assign(**known | {"chol": 6.0})
    risk = exported.model.predict_cumulative_incidence(patient, [10])[0, 0]
    assert float(page.get_attribute("#result", "data-risk")) == pytest.approx(risk, abs=1e-5)
    assert f"stroke <b> within 10 years is {risk:.0%}" in page.inner_text("#result")
    assert page.locator("#people .has").count() == round(100 * risk)
    assert field(page, "ratio").get_attribute("placeholder") == "4"
    assert "blank" in page.inner_text("#lean") and "Visits" in page.inner_text("#always")
    assert page.locator("img").count() == 0 and "onerror" in field(page, "=group").inner_text()
    page.click("button[type=reset]")
    page.wait_for_selector("#details", state="hidden")


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("hba1c", 7.5, "Did you mean 58.5?"),
        ("hba1c", 500, "from 20 to 195"),
        ("bmi", 999, "not a value that the model can take"),
        ("bmi", "27 kg", "Enter a number"),
        ("bmi", "1,234", "Enter a number"),
        ("age", 20, "is for people with age 40 to 89"),
        ("ratio", 2, "does not agree"),
    ],
)
def test_an_impossible_entry_is_refused_beside_its_field(export, opened, column, value, message):
    page = opened(export("Cox"))
    enter(page, age=60, country="England", chol=6, hdl=1)
    assert page.is_visible("#curve")
    enter(page, **{column: value})
    assert message in beside(page, column)
    assert page.evaluate("document.activeElement.dataset.column") == column
    assert not page.is_visible("#curve") and "%" not in page.inner_text("#result")


def beside(page, column):
    return field(page, column).locator("..").inner_text()


def offered(page, column):
    return field(page, column).locator("..").locator("option").all_text_contents()


def test_the_page_and_its_fields_are_in_the_descriptions_words(export, opened):
    exported = export("described")
    page, meaning = opened(exported), exported.model.meaning_
    account = zip(*(page.locator(tag).all_inner_texts() for tag in ("dt", "dd")), strict=True)
    assert dict(account) == meaning.account() and len(meaning.account()) == 6
    assert page.title() == "Risk of heart attack" and "Ttbl" not in page.inner_text("body")
    assert f"Total bilirubin (mg/dL)\n\n{meaning.help['ttbl']}" in beside(page, "ttbl")
    assert offered(page, "race")[1:-1] == ["White", "Black", meaning.levels["race"]["3"]]
    assert offered(page, "deprivation")[1:] == ["Least deprived", *"234", "Most deprived"]
    assert offered(page, "pain")[1:] == list("01234")
    assert offered(page, "statin")[1:] == offered(page, "t2d")[1:] == ["No", "Yes"]
    assert offered(page, "visits")[:3] == list("123") and page.locator("img").count() == 0


@pytest.mark.parametrize(
    ("column", "value", "end", "words"),
    [
        ("ttbl", 0.9, 0, "Total bilirubin: 0.9 is below"),
        ("pain", 4, 1, "Pain: 4 is above"),
        ("visits", 300, 1, "Visits: 300 is far above"),
    ],
)
def test_a_value_beyond_training_is_marked_with_what_it_counts_as(
    export, opened, column, value, end, words
):
    exported = export("described")
    page, end = opened(exported), exported.model.profile_.predictors[column].ends[end]
    enter(page, age=60, statin=0, t2d=1, gout=1, **{column: value})
    assert f"{words} the study's range, so it is counted as {end:g}." in page.inner_text("#marks")
    risk = page.get_attribute("#result", "data-risk")
    enter(page, **{column: f"{end:g}"})
    assert page.get_attribute("#result", "data-risk") == risk and not page.inner_text("#marks")


def test_a_history_decides_who_gets_a_risk(export, opened):
    page = opened(export("described"))
    enter(page, age=60, t2d=1)
    marks = page.inner_text("#marks")
    assert "no history of: Statin" in marks and "at least 2 of" in marks
    for entries, reason in [
        ({"statin": 1}, "not for people with a history of statin"),
        ({"statin": 0, "gout": 0, "asthma": 0}, "for people with a history of at least 2 of"),
    ]:
        enter(page, **entries)
        assert reason in page.inner_text("#result") and not page.is_visible("#curve")
    enter(page, asthma=1)
    assert page.is_visible("#curve") and not page.inner_text("#marks")


@pytest.mark.parametrize(("width", "media"), [(320, "screen"), (site.PAPER, "print")])
def test_it_fits_a_phone_and_a_page(export, opened, width, media):
    page = opened(export("default"), width)
    enter(page, **{"age": 60, "country": "England", "=group": "H33.."})
    page.emulate_media(media=media)
    assert page.is_visible("#curve") and page.is_visible("#parts")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
