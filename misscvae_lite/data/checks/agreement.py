"""Whether another cohort's outcomes mean what a model's did. Updating and validating both ask."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from misscvae_lite.data.labels import label_key
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import listed, plain
from misscvae_lite.data.outcomes import check_causes
from misscvae_lite.data.units import unit_key
from misscvae_lite.refusals import Refusal


@dataclass(frozen=True)
class Agreement:
    """How a cohort's outcomes are set beside a model's.

    Attributes:
        per_unit: How many of the model's units of time make one of the cohort's.
        n_causes: How many causes they share: all of the model's, or the outcome alone.
        notes: What a reader should know. They hold no counts.
    """

    per_unit: float
    n_causes: int
    notes: list[str]


def agree(
    model: Meaning,
    n_causes: int,
    cohort: Meaning,
    event: NDArray[np.int64],
    columns: Collection[str],
    same_outcome: bool = False,
) -> Agreement:
    """Stop unless a cohort has a model's outcome, competing events and units.

    Args:
        model, n_causes: The model's meaning, and its number of causes.
        cohort, event, columns: What is known of the cohort, its event codes, and its columns.
        same_outcome: The user vouches for the outcome, and that no competing event was left out.
    """
    numbered = [f"event {code}" for code in range(1, n_causes + 1)]
    check_causes(event, cohort.event, cohort.causes or model.causes or numbered)
    _same_units(model, cohort)
    _same_levels(model, cohort)
    per_unit, notes = 1.0, _other_people(model, cohort, columns)
    if cohort.time_unit not in (None, model.time_unit):
        if not model.time_unit:
            raise ValueError(
                f"The model has no time unit, so {cohort.time_unit} cannot be converted to it. "
                "Give the durations in the unit of its training, and name none."
            )
        per_unit = model.per_unit(cohort)
        notes.append(f"The model's times are in {model.time_unit}, and were converted.")
    if n_causes == 1 and event.max(initial=0) > 1:
        notes.append(
            "The model ignores competing events and this cohort has some, so it is expected to "
            "overpredict the observed risks."
        )
    shared = _shared_causes(model, n_causes, cohort, event, same_outcome)
    return Agreement(per_unit, shared, notes)


def _shared_causes(
    model: Meaning, n_causes: int, cohort: Meaning, event: NDArray[np.int64], same_outcome: bool
) -> int:
    theirs, ours = model.named_causes, cohort.named_causes
    if not (same_outcome or _may_be_one_outcome(model, cohort)):
        predicted, observed = ([*side.named_causes, side.cause(1)][0] for side in (model, cohort))
        raise Refusal(
            lambda say: (
                f"The model predicts '{predicted}', but this cohort's outcome is '{observed}'. "
                f"Make the model's outcome event 1 or, if the two are the same, {say.same_outcome}."
            )
        )
    found = set(np.unique(event[event > 1]).tolist())
    if n_causes > 1 and not found and not same_outcome:
        rivals = listed([model.cause(code) for code in range(2, n_causes + 1)])
        raise Refusal(
            lambda say: (
                f"The model allows for competing events ({rivals}), but column {cohort.event!r} "
                "records none, or too few to report, so the risks from it would be too high. Code "
                f"them as in training or, if no more happened, {say.same_outcome}."
            )
        )
    competing = set(range(2, n_causes + 1))
    if theirs and ours[1:]:
        alike = list(map(_parts, theirs[1:])) == list(map(_parts, ours[1:]))
    else:  # a cause that never occurs here may have been censored, or given another's code
        alike = found == competing
    return n_causes if alike or (same_outcome and found <= competing) else 1


def _may_be_one_outcome(model: Meaning, cohort: Meaning) -> bool:
    """Whether two outcomes share a name or a label, or nothing says what one of them is."""
    if not (model.names_its_outcome and cohort.names_its_outcome):
        return True
    theirs, ours = ([side.cause(1), *side.named_causes[:1]] for side in (model, cohort))
    if ["death"] in (theirs, ours):  # a level called Dead does not say of what
        return all(re.search("death|dead|died|mortal", " ".join(x), re.I) for x in (theirs, ours))
    return any(_parts(name) == _parts(other) for name in theirs for other in ours)


def _parts(cause: str) -> set[str]:
    return set(map(plain, cause.split(" or ")))


def _same_units(model: Meaning, cohort: Meaning) -> None:
    units = {plain(name): unit for name, unit in cohort.units.items()}
    for name, theirs in model.units.items():
        ours = units.get(plain(name))
        if theirs and ours and unit_key(theirs) != unit_key(ours):
            raise ValueError(
                f"The model takes {name!r} in {theirs}, but this cohort has {ours}. Convert it to "
                f"{theirs}, and give that as its unit."
            )


def _same_levels(model: Meaning, cohort: Meaning) -> None:
    levels = {plain(name): own for name, own in cohort.levels.items() if name != cohort.event}
    for name, theirs in model.levels.items():
        ours = {label_key(text): code for code, text in levels.get(plain(name), {}).items()}
        for code, text in theirs.items() if name != model.event else []:
            if label_key(ours.get(label_key(text), code)) != label_key(code):
                raise ValueError(
                    f"In the model, {text!r} is {code} in column {name!r}, but in this cohort it "
                    f"is {ours[label_key(text)]}. Recode the column and its levels to match."
                )


def _other_people(model: Meaning, cohort: Meaning, columns: Collection[str]) -> list[str]:
    """Name the histories that chose the model's people, and that this cohort does not show."""
    notes, shown = [], set(map(plain, columns))
    known = shown | set(map(plain, cohort.without))
    if unchecked := [model.phrase(name) for name in model.without if plain(name) not in known]:
        notes.append(
            f"The model is not for people with a history of {listed(unchecked, 'or')}, and nothing "
            "shows that this cohort leaves them out."
        )
    known = shown | set(map(plain, cohort.requires))
    if not known >= set(map(plain, model.requires)):
        notes.append(
            f"The model is for people with {model.required()}, and nothing shows that this cohort "
            "has only those."
        )
    return notes
