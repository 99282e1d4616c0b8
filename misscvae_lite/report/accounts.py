"""How the cohort was made: its definition, its flow, its cleaning, and who trains and is scored."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure as Canvas

from misscvae_lite.data.names import listed, readable
from misscvae_lite.report import style
from misscvae_lite.report.cells import BLANK, Cell, Text, figures, words
from misscvae_lite.report.disclosure import EXACT, NOT_RECORDED
from misscvae_lite.report.groups import missing_tests
from misscvae_lite.report.outputs import Row, Table
from misscvae_lite.report.workspace import Workspace
from misscvae_lite.study.cohorts import COPIES


def _words(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{k}: {_words(v)}" for k, v in value.items() if v not in (None, [], {}))
    if isinstance(value, list | tuple):
        return (" to " if isinstance(value, tuple) else ", ").join(map(_words, value))
    return figures(value, 6) if isinstance(value, float) else str(value)


def definition(study: Workspace) -> Table:
    """The study file's rules, without its paths or practice ids."""

    def lines(value: Any, path: tuple[str, ...] = ()) -> Iterator[Row]:
        if isinstance(value, dict) and len(path) < 3:
            for name, item in value.items():
                yield from lines(item, (*path, name))
        elif value not in (None, [], {}):
            text = "yes" if path[-1] == "exclude_practices" else _words(value)
            yield {"Section": path[0], "Rule": ": ".join(path[1:]), "Value": text}

    sections, kind = {"conditions", "cohort", "outcome", "predictors"}, study.definition.data.format
    rules = study.definition.model_dump(include=sections, exclude_unset=kind == "table")
    caption = f"The rules in the study file, for data in the {kind} format."
    return Table("definition", "Definition", caption, list(lines(rules)), appendix=True)


def predictors(study: Workspace) -> Table:
    """How each predictor was defined. It has no rows if nothing says."""
    known, rows = study.cohort.known, list[Row]()
    for name in study.cohort.predictors:
        said = [known.help.get(name, "")]
        if name in known.formulas:
            said.append(f"Worked out as {' '.join(known.formulas[name].split())}.")
        if name in known.ranges:
            low, high = (figures(end, 6) for end in known.ranges[name])
            said.append(f"A value outside {low} to {high} counts as missing.")
        text = " ".join(filter(None, said))
        rows.append({"Predictor": known.title(name), "Column": name, "Definition": text})
    rows = rows if any(row["Definition"] for row in rows) else []
    caption = "What each predictor means."
    if known.start:
        caption += f" Start of follow-up: {known.account()['Start of follow-up']}"
    return Table("predictors", "How the predictors were defined", caption, rows)


def flow(study: Workspace) -> Table:
    """How many people each rule removed."""
    steps, rules, rows = study.cohort.flow, study.rules, list[Row]()
    # A hidden exclusion counts as none, so that it leaves no trace in the numbers who remain.
    shown = steps["excluded"].where(steps["excluded"] >= rules.least, 0)
    seeming = steps["remaining"].iloc[-1] + shown.sum() - shown.cumsum()
    for step, left in zip(steps.to_dict("records"), seeming, strict=True):
        remaining = replace(rules.count(left), exact=EXACT.count(step["remaining"]))
        excluded = rules.count(step["excluded"]) if rows else BLANK
        rows.append(
            {"Step": _step(study, step["step"]), "Excluded": excluded, "Remaining": remaining}
        )
    hidden = f"Those shown as <{rules.least} are left out of the earlier totals." * bool(
        rules.least
    )
    notes = " ".join(study.cohort.notes) or " "  # they may name a file or a practice
    caption = "People excluded at each step, in order. " + Text(hidden, notes)
    return Table("flow", "Cohort flow", caption, rows)


def _step(study: Workspace, step: str) -> str:
    """Put the titles of a step's conditions in place of their names."""
    found = re.fullmatch(r"(History of |Fewer than \d+ of: |No )(.+)", step)
    if not found:
        return step
    known = study.cohort.known
    names = re.split("(, | or )", found[2])
    return found[1] + "".join(known.phrase(x) if known.titles.get(x) else x for x in names)


def draw_flow(table: Table, canvas: Canvas) -> None:
    """Draw `flow` as a diagram."""
    first, *steps = table.frame().to_dict("records")
    reasons = [
        textwrap.fill(f"{s['Step']}: {s['Excluded']}", 62, subsequent_indent="    ") for s in steps
    ]
    lines = sum(reason.count("\n") + 1 for reason in reasons)
    canvas.set_size_inches(9, 1.9 + 0.215 * lines)
    axis = canvas.add_subplot(xlim=(0, 1), ylim=(0, 1))
    axis.set_axis_off()
    box = {"boxstyle": "round,pad=0.6", "facecolor": "#F2F7FB", "edgecolor": style.BLUE}
    arrow = {"arrowstyle": "<|-", "color": style.BLACK, "shrinkA": 0, "shrinkB": 0}
    margin = 0.25 / canvas.get_figheight()
    top = axis.text(0.18, 1 - margin, f"{first['Step']}: {first['Remaining']}", bbox=box)
    top.set(ha="center", va="center")
    cohort = f"In the cohort: {(steps or [first])[-1]['Remaining']}"
    axis.annotate(cohort, (0.18, 1 - 1.7 * margin), (0.18, margin), bbox=box, arrowprops=arrow).set(
        ha="center", va="center", weight="bold"
    )
    if steps:
        side = "\n".join(["Excluded, in this order", *reasons])
        plain = box | {"facecolor": "white", "edgecolor": style.GREY}
        axis.annotate(
            side, (0.18, 0.5), (0.34, 0.5), bbox=plain, arrowprops=arrow | {"relpos": (0, 0.5)}
        ).set(va="center", linespacing=1.45)


def cleaning(study: Workspace) -> Table:
    """What happened to each test's records on the way to the cohort."""
    # A small count could be found from the totals. They are in private/cohort_cleaning.csv.
    table = study.cohort.cleaning.fillna(0).drop(columns=["records", "patients"], errors="ignore")
    rules, people, rows = study.rules, len(study.cohort.table), list[Row]()
    often_missing = missing_tests(study.cohort, rules)
    for counts in table.to_dict("records"):
        test = counts.pop("test")
        row: dict[str, str | Cell] = {"Test": study.cohort.known.title(test, unit=False)}
        for step, n in counts.items():
            nearly_all = test not in often_missing and 0 <= people - n < rules.least
            cell = rules.count(people if nearly_all else n)
            row[readable(step)] = replace(cell, exact=EXACT.count(n))
        rows.append(row)
    caption = (
        "Records of each test that each step removed, and those used. A removed result counts as "
        "missing. Patients lost are those left with no result."
    )
    return Table("cleaning", "Cleaning", caption, rows, appendix=True)


def sizes(study: Workspace) -> Table:
    """How many people train in each setting, and how many are scored."""
    rules, y, rows = study.rules, study.cohort.y, list[Row]()
    for setting in study.settings.values():
        had = (y["event"] == 1) & (y["duration"] <= setting.horizon.time)
        trained = had[setting.trained]
        scored = study.everyone(setting.horizon).take(pd.Series(setting.tested))
        cells = {
            "Train: people": rules.count(len(trained)) if len(trained) else BLANK,
            "Train: events": rules.count(trained.sum()) if len(trained) else BLANK,
            "Scored: people": rules.count(scored.size[0]),
            "Scored: events": rules.count(scored.size[1]),
        }
        # People on neither side are the total less the two sides, so a few could be counted.
        unused = had[~setting.trained & ~setting.tested]
        if len(unused) > 0 and unused.sum() < rules.least:
            cells = {name: rules.withhold(cell) for name, cell in cells.items()}
        labels = {"Setting": setting.title, "Horizon": setting.horizon.label}
        rows.append({**labels, **study.guarded(scored, cells)})
    caption = (
        "Events are by the horizon. People with next to no chance of being followed so long help "
        "to train a model, but are not scored."
    )
    return Table("sizes", "People in each validation", caption, rows)


def pooled(study: Workspace) -> Table:
    """The small groups that were counted with others. Only the private report may have it."""
    known, rows = study.cohort.known, list[Row]()

    def called(name: str, value: Any) -> str:
        if name == "event":
            return known.cause(value) if value else "censored"
        return NOT_RECORDED if pd.isna(value) else known.level(name, value)

    for name, value, people, now in study.pooled.to_numpy():
        labels = {"Column": known.title(name), "Value": called(name, value)}
        rows.append({**labels, "People": EXACT.count(people), "Counted as": called(name, now)})
    caption = (
        "Before anything was fitted or described, these people were given another value. Every "
        "table here and every model rests on the new one. private/cohort.parquet has the old."
    )
    return Table("pooled", "Small groups that were pooled", caption, rows, appendix=True)


def remarks_on_methods(study: Workspace) -> str:
    """Sentences for a table's notes: whom a method cannot predict, and why one was not adapted."""
    text = words("")
    for setting in study.settings.values():
        for method, own in study.predictions(setting).items():
            predicted = own.risk(own.times[-1]).notna()
            if not predicted.all() and not study.is_remedy(method):
                share = study.rules.share(predicted)
                text += words(" People predicted by {} ({}): {}.", own.label, setting.title, share)
            if own.note and method in (study.judged, f"{study.judged}_adapted"):
                text += f" {own.label} ({setting.title}): {own.note}"
    return text


def remarks_on_weights(study: Workspace) -> str:
    """Sentences that say how the study is weighted, and why, or nothing if it is not."""
    said = []
    if study.cohort.weight not in (None, COPIES):
        said.append(f"Each person has a sampling weight, from the column “{study.cohort.weight}”.")
    if study.copies:
        said.append(
            "Rows that were copies of each other count as one person, with the weight of them all."
        )
    if study.cohort.weight:
        said.append(
            "Counts are of the people in the sample. Every percentage, risk, score and model is "
            "weighted, so it describes the population that they stand for."
        )
    return " ".join(said)


def remarks_on_later(study: Workspace) -> str:
    """Sentences that say who is scored at a later date, and what their row then holds."""
    known = study.cohort.known
    text = (
        "At each later date, the people who were still followed, free of the outcome and eligible "
        "had their rows built again, by the same rules, from their records up to that day. Risks "
        "and outcomes run from that day. Each date has its own model of censoring, which uses the "
        "predictors and the time of entry if they tell of it. People with next to no chance of "
        "being followed to a horizon are left out at that horizon. "
    )
    if study.developing:
        text += "A person is predicted by the fold that never saw them, fitted at the index alone."
    else:
        text += "They are predicted by the model as it was saved."
    if study.carried_forward:
        names = "; ".join(known.title(name, unit=False) for name in study.carried_forward)
        text += f" Predictors that are known only at the index keep that value: {names}."
    for day in study.consultations:
        if short := [each.label for each in study.main.horizons if each not in day.horizons]:
            text += f" After {day.since.label}, too few are followed, or have the outcome, to "
            text += f"score risks by {listed(short, 'or')}."
    return text


def remarks_on_short_list(study: Workspace) -> str:
    """Sentences that give the rule by which predictors were chosen."""
    known, analysis = study.cohort.known, study.analysis
    text = (
        f"Every fitted model reads at most {analysis.at_most} of the "
        f"{len(study.cohort.predictors)} candidate predictors. They were chosen by forward "
        "selection, on AIC, in a Cox model of the outcome. A number entered with its spline and "
        "its indicator of being missing, and a category with all its levels, each as one "
        "predictor. The choice was made afresh in each fold and refit, from its training people "
        "alone, and once more from everyone for the final models."
    )
    if analysis.always_keep:
        names = "; ".join(known.title(name, unit=False) for name in analysis.always_keep)
        text += f" These were always kept: {names}."
    return text


def remarks_on_blanks(study: Workspace) -> str:
    """Sentences for a table's notes: which results `study.blanks` loses, and in which people."""
    blanks = study.blanks
    text = words(
        " Where results are lost, {} of the recorded values of predictors that have gaps were "
        "blanked at random.",
        f"{blanks.share_lost:.0%}",
    )
    if study.unknown:
        text += " The predictors that the study takes as unknown are so in both readings."
    return text + whose_blanks(study)


def whose_blanks(study: Workspace) -> str:
    """A sentence that says so, if `study.blanks` is of a sample."""
    if not study.blanks.is_sample:
        return words("")
    return words(
        " Both readings are of a random sample of {} people, so their figures differ a little "
        "from the report's others.",
        study.rules.count(len(study.blanks.readings[0].unknown.people)),
    )


def remarks_on_remedies(study: Workspace) -> str:
    """Sentences for a table's notes: whom the remedies learn from, if that is a sample."""
    if study.remedy_size is None:
        return words("")
    return words(
        " In each fold a remedy learns from a random sample of at most {} people. It is judged "
        "on everyone. A copy that is saved learns from everyone, so it may gain a little more.",
        study.rules.count(study.remedy_size),
    )


def remarks_on_stability(study: Workspace) -> str:
    """Sentences for a table's notes: whom `study.stability` refits to, and whom it predicts."""
    count, people = study.rules.count, len(study.cohort.table)
    text = words("The model was refitted {} times, each on ", study.analysis.stability_refits)
    if 2 * study.refit_size >= people:
        text += "a random half of the cohort."
    else:
        text += words(
            "a random sample of {} people. That is under half of the cohort, so the final model "
            "is more stable than these figures say.",
            count(study.refit_size),
        )
    if not study.sample.all():
        text += words(" The risks are of a random sample of {} people.", count(study.sample.sum()))
    return text
