"""Read another table's events as a model's own were read. `update` and `validate` both do."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from misscvae_lite.data.labels import label_key
from misscvae_lite.data.names import plain
from misscvae_lite.data.outcomes import check_causes
from misscvae_lite.data.reading.events import ANSWERS, STATES, says_what_happened
from misscvae_lite.data.reading.patients import Roles, read_new_patients
from misscvae_lite.data.reading.table_file import TableFile
from misscvae_lite.data.weights import read_weights
from misscvae_lite.model.base import SurvivalEstimator
from misscvae_lite.model.swapped_codes import swapped_codes
from misscvae_lite.refusals import Refusal


def models_codes(path: Path, roles: Roles, model: SurvivalEstimator) -> dict[str, int]:
    """Return the `event_codes` by which to read a table. Any that the user gives come first.

    Words that the model knows keep their meaning. Numbers, or yes and no, are read as they were in
    training, unless there is a sign that this table codes them otherwise. Then it stops.
    """
    if roles.event_codes:
        return roles.event_codes
    expected, meaning, words = [roles.duration, roles.event], model.meaning_, _words(model)
    file = TableFile(path, expected, lambda name: plain(name) == plain(roles.event), roles.sheet)
    written = file.as_written(roles.event)
    labels = _found(written)
    if set(labels) <= words.keys():
        return {label: words[label] for label in labels}
    if says_what_happened(written):
        return {}
    codes, found = meaning.event_codes, _found(file.columns[roles.event])
    as_they_stand = {x: ANSWERS[x] for x in found if x in ANSWERS}
    as_they_stand |= {x: int(x) for x in found if x.isdigit()}
    if len(as_they_stand) < len(found):
        return words if codes else {}  # reading the table then names the word that is unknown

    read: dict[str, Any] = as_they_stand
    if meaning.recodes_numbers:
        read = {x: codes.get(x, codes.get(str(n), "?")) for x, n in as_they_stand.items()}
    value_labels = file.value_labels.get(roles.event, {})
    said = {label_key(x): words.get(label_key(text)) for x, text in value_labels.items()}
    if any(code == "?" or said.get(x) not in (None, code) for x, code in read.items()):
        raise _doubt(path, roles, "is not coded as the model's was", dict.fromkeys(read, "?"))
    if read != as_they_stand and 1 not in read.values():
        doubt = "holds no outcome if it is read as in training, but only competing events or none"
        raise _doubt(path, roles, doubt, as_they_stand)
    if read != as_they_stand and plain(roles.event) != plain(meaning.event):
        doubt = f"can be read in two ways, as the model's column {meaning.event!r} was recoded"
        raise _doubt(path, roles, doubt, read, as_they_stand)
    if pair := _swapped(read, path, roles, model):
        other = {x: {pair[0]: pair[1], pair[1]: pair[0]}.get(n, n) for x, n in read.items()}
        doubt = "can be read in two ways, and fits the model better if two codes change places"
        raise _doubt(path, roles, doubt, read, other)
    return read if codes else {}


def _found(column: pd.Series) -> list[str]:
    return sorted(set(map(label_key, column.dropna().unique())))


def _words(model: SurvivalEstimator) -> dict[str, int]:
    """The code of each word that the model knows for censoring or for one of its causes."""
    meaning, causes = model.meaning_, range(1, model.n_causes_ + 1)
    words = {word: 0 for word, code in STATES.items() if code == 0}
    words |= {label_key(meaning.cause(code)): code for code in causes}
    words |= {label_key(name): code for code, name in enumerate(meaning.named_causes, start=1)}
    own = meaning.event_codes or {str(code): code for code in [0, *causes]}
    words |= {label_key(meaning.level(meaning.event, value)): code for value, code in own.items()}
    words |= meaning.event_codes
    return {word: code for word, code in words.items() if not (word.isdigit() or word in ANSWERS)}


def _swapped(
    codes: dict[str, int], path: Path, roles: Roles, model: SurvivalEstimator
) -> tuple[int, int] | None:
    meaning = model.meaning_
    with suppress(ValueError):  # any fault of the table itself is reported when it is read for use
        coded = roles.model_copy(update={"event_codes": codes})
        X, y, _, theirs, _ = read_new_patients(
            path, model.profile_, meaning, coded, True, model.blanks_
        )
        y = y.dropna()
        check_causes(y["event"], roles.event, meaning.causes)
        y["duration"] *= meaning.per_unit(theirs)
        people = X.loc[y.index]
        weights = read_weights(people[theirs.weight], len(y)) if theirs.weight else None
        return swapped_codes(model, people, y, weights)
    return None


def _doubt(path: Path, roles: Roles, doubt: str, *readings: dict[str, Any]) -> Refusal:
    return Refusal(
        lambda say: (
            f"{path}: column {roles.event!r} {doubt}. Say which value is censoring (0), the "
            "outcome (1) and any competing event (2 and up): "
            f"{', or '.join(map(say.recoding, readings))}."
        )
    )
