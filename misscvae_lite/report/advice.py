"""Put a validation's advice into words, from the cells of its tables."""

from collections.abc import Mapping
from dataclasses import dataclass

from misscvae_lite.report.cells import HIDDEN, Cell, Text, words
from misscvae_lite.report.outputs import Row
from misscvae_lite.report.wording import bare, in_a_list, is_off, worst
from misscvae_lite.report.workspace import Workspace

#: What the table of remedies calls each, from the simplest to the most drastic.
DOING = {
    "use": "Using it as it is",
    "recalibrate": "Recalibrating",
    "update": "Updating",
    "refit": "Refitting",
}
_ADVICE = {
    "use": "Use it as it is.",
    "recalibrate": "Recalibrate before use.",
    "update": "Update it with this cohort's outcomes before use.",
    "refit": "Refit: develop a new model in this cohort.",
}
_DEVELOP = (
    "To develop a new model, run `misscvae run STUDY.yml`, whose file must itself give the event "
    "codes and say who is eligible."
)
CHANCE = 0.55  # a C statistic under this is too near a coin's for any remedy to count as working


@dataclass(frozen=True)
class Evidence:
    """What the tables show of the risks as they are ("use"), and after each remedy.

    Attributes:
        overall: Each one's `Brier`, `Uno's C` and `O/E`.
        gains: The rows of the table of remedies, by the simpler and the more drastic remedy.
        subgroups: Each one's `O/E` in every subgroup, with the subgroup's name.
        line: The `Intercept` and `Logistic slope` of the recalibration.
    """

    overall: Mapping[str, Mapping[str, Cell]]
    gains: Mapping[tuple[str, str], Row]
    subgroups: Mapping[str, list[tuple[str, Cell]]]
    line: Row


def advice(study: Workspace, advised: str, evidence: Evidence) -> str:
    """Say what to do, what it gains in held-out people, and how to do it."""
    if study.same_people:
        return "Validate it in other people. It seems to have seen the outcomes of these."
    if (c := evidence.overall[advised]["Uno's C"]).value < CHANCE:
        parts = [_nothing_works(advised, c), *_not_tried(study), _DEVELOP]
    else:
        parts = [_ADVICE[advised], *_gain(study, advised, evidence), *_rivals(advised, evidence)]
        parts += [*_calibration(advised, evidence), *_not_tried(study)]
        parts += [_how(study, advised, evidence)] if advised != "use" else []
    return words(" ".join(["{}"] * len(parts)), *parts)


def _nothing_works(advised: str, c: Cell) -> str:
    return words(
        "Refit, with better predictors or more people. {} it ranks people little or no better "
        "than chance, with a Uno's C of {}, and no other remedy tried here is clearly better.",
        "As it is," if advised == "use" else f"Even after {DOING[advised].lower()},",
        c,
    )


def _gain(study: Workspace, advised: str, evidence: Evidence) -> list[str]:
    before, after = evidence.overall["use"], evidence.overall[advised]
    by = study.main.horizon.label
    if advised == "use":
        return [words("Its Brier score at {} is {}.", by, before["Brier"])]
    fall = evidence.gains["use", advised]["Fall in Brier score"]
    text = words(
        "In held-out people, that lowers the Brier score at {} from {} to {}, a fall of {}.",
        by,
        bare(before["Brier"]),
        bare(after["Brier"]),
        fall,
    )
    if isinstance(fall, Cell) and not fall.low > 0:
        text += " Chance could explain that fall, but not the errors in calibration that it mends."
    if advised != "recalibrate":  # which keeps people in their order
        text += words(
            " Uno's C goes from {} to {}.", bare(before["Uno's C"]), bare(after["Uno's C"])
        )
    return [text]


def _rivals(advised: str, evidence: Evidence) -> list[str]:
    """Set the advised remedy against each simpler one, and each more drastic one against it."""
    sentences: list[str] = []
    falls = []
    for (simpler, drastic), row in evidence.gains.items():
        fall = row["Fall in Brier score"]
        if drastic == advised and simpler != "use":
            sentences.append(words("Against {}, the fall is {}.", DOING[simpler].lower(), fall))
        elif simpler == advised:
            falls.append(words("{} with {}", fall, DOING[drastic].lower()))
    if falls:
        text = "Nothing more drastic gains enough: the further fall would be {}."
        if advised == "use":
            text = "No remedy gains enough: in held-out people, the fall in it would be {}."
        sentences.append(words(text, in_a_list(falls)))
    return sentences


def _calibration(advised: str, evidence: Evidence) -> list[str]:
    """Say what the remedy does to the worst of the errors in calibration, and what it leaves."""
    before, after = (evidence.overall[remedy]["O/E"] for remedy in ("use", advised))
    groups, mended = evidence.subgroups["use"], evidence.subgroups[advised]
    sentences: list[str] = []
    if advised != "use" and _matters(before):
        sentences.append(words("O/E goes from {} to {}.", bare(before), bare(after)))
    if advised in ("update", "refit") and (found := worst(groups)) and _matters(found[1]):
        name, ratio = found
        text = "In the subgroup that is furthest out, “{}”, O/E goes from {} to {}."
        then = mended[groups.index(found)][1]
        sentences.append(words(text, name, bare(ratio), bare(then)))
    if (left := worst([("", after), *mended])) and _matters(left[1]):
        where = words("in the subgroup “{}”", left[0]) if left[0] else "overall"
        sentences.append(words("That leaves an O/E of {} {}, so watch it.", left[1], where))
    return sentences


def _matters(ratio: Cell) -> bool:
    """Whether an O/E is clearly off, and by more than a tenth."""
    return is_off(ratio) and not 1 / 1.1 <= ratio.value <= 1.1


def _not_tried(study: Workspace) -> list[str]:
    return [f"{DOING[remedy]} could not be tried: {why}" for remedy, why in study.untried.items()]


def _how(study: Workspace, remedy: str, evidence: Evidence) -> str:
    if study.validated:
        return f"To save that model, run `misscvae validate MODEL STUDY.yml --{remedy} FOLDER`."
    if remedy == "refit":
        return _DEVELOP
    intercept, slope = (bare(evidence.line[name]) for name in ("Intercept", "Logistic slope"))
    text = "No model is saved, so work out the new risks"
    formula = words(text + ": logit(new risk) = {} + {} × logit(risk).", intercept, slope)
    if intercept == HIDDEN.text:
        return Text(f"{text} by the line in the private report.", formula.exact)
    return formula
