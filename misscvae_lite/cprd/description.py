"""A study's rules in words, for readers of its report and users of its model."""

import datetime
from dataclasses import replace

import pandas as pd

from misscvae_lite.cprd.definitions import spelling
from misscvae_lite.cprd.predictors import ever_treated
from misscvae_lite.cprd.readers import Source
from misscvae_lite.cprd.sections import DEATH
from misscvae_lite.cprd.study import Study
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import listed

NO_OR_YES = {"0": "No", "1": "Yes"}
FIFTHS = {"1": "1 (least deprived)", "2": "2", "3": "3", "4": "4", "5": "5 (most deprived)"}
SIGNS = {"<": "below", ">": "above", "<=": "at most", ">=": "at least"}
SUMMARIES = {
    "last": ("last result", "The last result"),
    "mean": ("mean", "The mean of the results"),
    "sd": ("standard deviation", "The standard deviation of two or more results"),
    "min": ("lowest result", "The lowest result"),
    "max": ("highest result", "The highest result"),
    "count": ("number of days recorded", "The number of days with a record"),
    "days_since": ("time since last result", "The days since the last result"),
}
DEMOGRAPHICS = {
    "age": "In whole years, on the index date.",
    "sex": "As the records give it.",
}
FROM_RECORDS = {
    "ethnicity": "The group that was most often recorded by the index date.",
    "smoking": "The last status recorded by the index date.",
}
OWN = "a coded record of it"
EVER = 36_500  # days; a window that opens earlier has no start to speak of


def describe(study: Study, known: Meaning, table: pd.DataFrame, source: Source | None) -> Meaning:
    """Add to what is known of a cohort all that its study's rules say.

    `known` has the titles to use, and its own words stand. A table has no `source`.
    """
    known = _with_people(study, known, table)
    if source is None:
        return known
    ever = ever_treated(study, source.first_dates)
    assert study.outcome
    chosen, flags = study.predictors, [*study.predictors.history, *study.predictors.treatments]
    titles, levels = {}, dict.fromkeys([*flags, *known.histories], NO_OR_YES)
    helps = DEMOGRAPHICS | {n: text for n, text in FROM_RECORDS.items() if getattr(chosen, n)}
    if getattr(getattr(study.data, "linkage", None), "deprivation", None):
        titles["deprivation"], levels["deprivation"] = "Deprivation of the area", FIFTHS
        helps["deprivation"] = "By the Index of Multiple Deprivation, in fifths of each nation."
    for name in [*known.histories, *chosen.history]:
        helps[name] = f"Recorded at any time up to the index date.{_defined(study, known, name)}"
    for name, treatment in chosen.treatments.items():
        days = f"on at least {treatment.at_least} days " * (treatment.at_least > 1)
        opens, closes = chosen.window(name)
        when = _window(-EVER if name in ever else opens, closes)
        helps[name] = f"Prescribed {days}{when}.{_defined(study, known, name)}"
    for name in chosen.measurements:
        helps[name] = f"The last result {_window(*chosen.window(name))}."
    for name, summary in chosen.summaries.items():
        of, (short, long) = (
            chosen.test(str(summary.of)) or summary.of,
            SUMMARIES[str(summary.summary)],
        )
        titles[name] = f"{known.title(str(of), unit=False)}, {short}"
        helps[name] = f"{long} {_window(*chosen.window(name))}."
        if summary.summary == "days_since":
            if chosen.landmark:
                helps[name] += f" Count them to {_span(chosen.landmark)} after the index date."
            helps[name] += " It is blank if there is no such result."
    helps[known.event] = "".join(_defined(study, known, n) for n in study.outcome.diagnoses).strip()
    return replace(
        known,
        titles=titles | known.titles,
        help={name: text for name, text in helps.items() if text} | known.help,
        levels=levels | known.levels,
        units={"age": "years"} | known.units,
        start=known.start or _start(study, known),
        censoring=[*_censoring(study, known, source), *known.censoring],
    )


def _with_people(study: Study, known: Meaning, table: pd.DataFrame) -> Meaning:
    """Say who was included and excluded.

    A column that is named for a history may mean something else, such as a drug taken after the
    index. A rule that would then turn the cohort's own members away is given only in words.
    """
    cohort, included, excluded = study.cohort, [], []
    rules = Meaning(titles=known.titles)
    for name in study.exclusions():
        if _admits_everyone(replace(rules, without=[name]), table):
            rules = replace(rules, without=[*rules.without, name])
        else:
            excluded.append(f"People with a history of {known.phrase(name)} by the index date")
    if required := cohort.require_history:
        needing = replace(rules, requires=required.of, at_least=required.at_least)
        if _admits_everyone(needing, table):
            rules = needing
        else:
            included.append(f"They had {needing.required()} by the index date")
    if cohort.index and (diagnoses := cohort.index.first_diagnosis):
        new = listed(list(map(known.phrase, diagnoses)), "or")
        included.insert(0, f"They had a new diagnosis of {new}")
    if cohort.registered_days:
        included.append(f"They had been registered for at least {_span(cohort.registered_days)}")
    if (period := cohort.study_period) and not (cohort.index and cohort.index.date):
        included.append(
            f"Their index dates had to lie between {_date(period[0])} and {_date(period[1])}"
        )
    if cohort.regions:
        included.append(f"They were from {listed(cohort.regions, 'or')}")
    if cohort.exclude_practices:
        excluded.append("The study also left out some whole practices")
    return replace(
        known,
        without=list(dict.fromkeys([*rules.without, *known.without])),
        requires=rules.requires,
        at_least=rules.at_least,
        included=[*included, *known.included],
        excluded=[*excluded, *known.excluded],
    )


def _admits_everyone(rules: Meaning, table: pd.DataFrame) -> bool:
    try:
        return not rules.exclusions(table).any()
    except ValueError:  # the column is no yes or no, as a count of prescriptions is not
        return False


def _date(day: datetime.date) -> str:
    return f"{day.day} {day:%B %Y}"


def _span(days: int) -> str:
    years = round(days / 365.25)
    if years and abs(days - 365.25 * years) <= years:
        return "1 year" if years == 1 else f"{years} years"
    return "1 day" if days == 1 else f"{days:,} days"


def _window(opens: int, closes: int) -> str:
    def day(days: int) -> str:
        side = "before" if days < 0 else "after"
        return f"{_span(abs(days))} {side} the index date" if days else "the index date"

    if opens <= -EVER:
        return f"at any time up to {day(closes)}"
    if opens == closes:
        return f"on {day(0)}" if opens == 0 else day(opens)
    if closes == 0:
        return f"in the {_span(-opens).removeprefix('1 ')} up to the index date"
    return f"from {day(opens)} to {day(closes).replace('the index date', 'it')}"


def _defined(study: Study, known: Meaning, name: str) -> str:
    """A sentence on how a condition is found, with a space before it. A codelist needs none."""
    condition = spelling(name, study.conditions)
    if not condition or (rule := _rule(study, known, condition)) == OWN:
        return ""
    return f" Defined as {rule}."


def _rule(study: Study, known: Meaning, name: str) -> str:
    condition, ways = study.conditions[name], []
    if condition.thresholds:
        test = spelling(condition.of[0], study.predictors.names) or condition.of[0]
        limits = [f"{SIGNS[sign]} {limit:g}" for sign, limit in condition.thresholds.items()]
        ways.append(f"{known.phrase(test)} {listed(limits)} {known.units.get(test, '')}".strip())
    for part in [] if condition.thresholds else study.parts(name):
        if spelling(part, [name]):
            ways.append(OWN)
        elif other := spelling(part, study.conditions):
            ways.append(_rule(study, known, other))
        else:
            ways.append(f"a record of {known.phrase(part)}")
    text = ", or ".join(ways)
    if (condition.times or 1) > 1:
        text += f" on at least {condition.times} days in all"
    if condition.confirmed_after_days:
        text += f" on two days at least {_span(condition.confirmed_after_days)} apart"
    if condition.family_history == "only":
        text += " about a relative"
    elif condition.family_history:
        text += ", filed under the patient or as family history"
    return text + " (in hospital, as the main diagnosis)" * (condition.hospital == "primary")


def _start(study: Study, known: Meaning) -> str:
    index, landmark = study.cohort.index, study.predictors.landmark
    assert index
    if index.date:
        day = _date(index.date)
    elif index.first_diagnosis:
        day = (
            f"the first diagnosis of {listed(list(map(known.phrase, index.first_diagnosis)), 'or')}"
        )
    else:
        day = {
            "entry": "the first day of the study on which each person had enough records",
            "eligible": "the first day on which each person was eligible",
            "supplied": "a day that was supplied for each person",
            None: "a day drawn at random for each person",
        }[index.at]
    runs = f"{_span(landmark)} after the index date" if landmark else "the index date"
    return f"Risks run from {runs}, which in the study was {day}"


def _censoring(study: Study, known: Meaning, source: Source) -> list[str]:
    assert study.outcome
    ends = [f"a first record of {known.phrase(name)}" for name in study.outcome.censors]
    ends += [DEATH] * (not study.outcome.death_code)
    ends.append("the end of the person's records")
    last_day = study.cohort.study_period[1] if study.cohort.study_period else None
    if source.end and (not last_day or source.end < last_day):
        ends.append(f"the end of the linked data on {_date(source.end)}")
    elif last_day:
        ends.append(f"the end of the study on {_date(last_day)}")
    return ends
