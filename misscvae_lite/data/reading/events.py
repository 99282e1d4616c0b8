"""Read a file's event column, in numbers or in words, as 0 for censoring and 1..K for a cause."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from misscvae_lite.data.labels import NO, YES, label_key, to_labels
from misscvae_lite.data.outcomes import check_event_codes
from misscvae_lite.refusals import Refusal

#: Words that say what happened, whatever their column is called.
STATES = dict.fromkeys("alive living censored censor survived survivor eventfree".split(), 0)
STATES |= dict.fromkeys(["no event", "event-free", "event free"], 0)
STATES |= dict.fromkeys("dead died death deceased expired event".split(), 1)
#: Answers to the question that the column's name asks.
ANSWERS = dict.fromkeys(NO[1:], 0) | dict.fromkeys(YES[1:], 1)
_MARKS_CENSORING = re.compile(r"cnsr|cens(?!us)|alive|living|survived|event.?free", re.IGNORECASE)


def _state(key: str) -> int | None:
    """The reading of `dead`, or of cBioPortal's `1:DECEASED`, whose number may be a cause."""
    if numbered := re.fullmatch(r"(\d+) ?[:=] ?(\D.*)", key):
        code, word = int(numbered[1]), STATES.get(numbered[2])
        return code if word is None or (word > 0) == (code > 0) else word
    return STATES.get(key)


def says_what_happened(column: pd.Series) -> bool:
    """Whether every label is a word such as `alive` or `dead`."""
    return all(_state(label_key(label)) is not None for label in column.dropna().unique())


def to_events(column: pd.Series, codes: Mapping[str, int]) -> pd.Series:
    """Return event codes, with NaN where the cell is blank. `codes` maps the user's own labels."""
    labels = to_labels(column, warn=False)
    keys = {label: label_key(label) for label in labels.dropna().unique()}
    found = sorted(set(keys.values()))
    reading: Mapping[str, float | None]
    if codes:
        given = {label_key(label): code for label, code in codes.items()}
        # YAML reads a `yes` among the codes as True, whose key is 1.
        answers = {word: given[str(n)] for word, n in ANSWERS.items() if str(n) in given}
        reading = answers | given
    elif says_what_happened(column):
        reading = {key: _state(key) for key in found}
    elif _MARKS_CENSORING.search(str(column.name)):
        no, yes = (found + ["1"])[:2] if len(found) <= 2 else ("0", "1")
        raise Refusal(
            lambda say: (
                f"Column {column.name!r} is named as if it marks censoring, not the event. "
                f"If it does, {say.recoding({no: 1, yes: 0})}. If it marks the event, "
                f"{say.recoding({no: 0, yes: 1})}."
            )
        )
    elif all(key in ANSWERS for key in found):
        reading = ANSWERS
    else:
        reading = {key: float(key) for key in found if re.fullmatch(r"-?\d+(\.\d+)?", key)}
    if unread := [key for key in found if key not in reading]:
        known = {key: 0 if _state(key) == 0 else codes.get(key, "?") for key in found[:8]}
        raise Refusal(
            lambda say: (
                f"Column {column.name!r} holds {unread[0][:40]!r}, which is not 0 for censoring or "
                "the number of a cause. Recode it, or give each label its code, with 1 for the "
                f"outcome: {say.recoding({key[:40]: code for key, code in known.items()})}."
            )
        )
    events = labels.map({label: reading[key] for label, key in keys.items()}).astype(float)
    check_event_codes(events.dropna(), str(column.name))
    return events


def labels_in_title(title: str) -> dict[str, str]:
    """Return the labels that a title gives its codes, as "Status (1=censored, 0=died)" does."""
    return dict(re.findall(r"(\d+) *= *([^\d=,;()]+)", title))


def _opening_state(key: str) -> int | None:
    """The reading of a phrase by how it opens, as in `alive at last contact`."""
    openings = [word for word in STATES if re.match(rf"{word}[ ,;:(]", key)]
    return STATES[max(openings, key=len)] if openings else _state(key)


def refuse_contradiction(codes: pd.Series, labels: Mapping[Any, str]) -> None:
    """Stop if a code's label says that it is censoring and its number that it is not, or back.

    A phrase counts by how it opens, unless 0 is plainly censoring: `living donor` may be a cause.
    """
    keys = {label_key(code): label_key(label) for code, label in labels.items()}
    read = _state if _opening_state(keys.get("0", "")) == 0 else _opening_state
    said = {code: read(keys.get(code, "")) for code in map(label_key, codes.dropna().unique())}
    if any(state is not None and (state == 0) != (code == "0") for code, state in said.items()):
        known = {code: 0 if said[code] == 0 else "?" for code in sorted(said)}
        raise Refusal(
            lambda say: (
                f"Column {codes.name!r} must be 0 for censoring, but its labels say otherwise. "
                f"Give each value its code, with 1 for the outcome: {say.recoding(known)}."
            )
        )
