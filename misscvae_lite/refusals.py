"""Each way in has its own words for the same remedy, and offers only the options that it has.

A check does not know who called it. It raises a `Refusal`, which reads as advice for Python until
a command or a study puts it in its own words.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Remedies:
    """Phrases that can follow "To mend this,". The defaults are for Python."""

    drop: str = "drop it"
    id: str = "pass meaning=Meaning(id=...)"
    weight: str = "pass it as sample_weight=..., and take it out of X"
    categorical: str = "mark it as categorical"
    vouch: str = "pass meaning=Meaning(known_at_start=[...])"
    missing: str = "replace it by NaN, or fit with meaning=Meaning(missing={...})"
    causes: str = "name them with meaning=Meaning(causes=[...])"
    recode: str = "recode it, as with y['event'].map({{{}}})"
    pair: tuple[str, str] = (": ", ", ")  # within and between the pairs of `recode`
    trust: str = "name the column in model.trusting(...)"
    unknown: str = "name the column in model.unknown_if_blank(...)"
    sheet: str = "name one with sheet=..., or save it alone"
    same_outcome: str = "pass same_outcome=True"

    def recoding(self, codes: Mapping[Any, int | str]) -> str:
        """Say how to give each label of an event column its code. One that is unknown is "?"."""
        within, between = self.pair
        pairs = [f"{label}{within}{code}" for label, code in codes.items()]
        quoted = (f'"{pair}"' if between == " " and " " in pair else pair for pair in pairs)
        return self.recode.format(between.join(quoted))


FIT = Remedies(
    drop="add it to --drop",
    id="name it with --id",
    weight="name it with --weight",
    categorical="add it to --categorical",
    vouch="add it to --known-at-start",
    missing="declare it with --missing",
    causes="name them with --causes",
    recode="add --event-codes {}",
    pair=("=", " "),
    sheet="name one with --sheet",
)
PREDICT = replace(
    Remedies(),
    missing=FIT.missing,
    weight=FIT.weight,
    sheet=FIT.sheet,
    trust="name the column with --trust",
    unknown="name the column with --unknown-if-blank",
    categorical="fit again with it under --categorical",
)
UPDATE = replace(
    PREDICT,
    recode=FIT.recode,
    pair=FIT.pair,
    causes="fit a new model, which names them with --causes",
    same_outcome="add --same-outcome",
)
NEW = replace(Remedies(), drop=FIT.drop, sheet="save the table's sheet alone")
STUDY = Remedies(
    drop="take it out of the predictors (data.drop, for a table)",
    id="name it under data.id or data.practice",
    weight="name it under data.weight",
    categorical="list it under `categorical` (in data or joined)",
    vouch="list it under analysis.known_at_start",
    missing="list it under `missing` (in data or joined), or give the predictor a range",
    causes="name them in data.causes",
    recode="set data.event_codes to {{{}}}",
    trust="list the column under analysis.trust",
    unknown="list the column under analysis.unknown_if_blank",
    sheet="save it alone or, for format table, name it as data.sheet",
    same_outcome="write `saved_model: {same_outcome: true}` under analysis",
)


class Refusal(ValueError):
    """Bad input, with a message that is made from the caller's `Remedies`."""

    def __init__(self, message: Callable[[Remedies], str]) -> None:
        super().__init__(message(Remedies()))
        self.message = message

    def __reduce__(self) -> tuple[Any, ...]:
        return ValueError, self.args  # a function cannot be sent back from a worker process


@contextmanager
def worded(remedies: Remedies) -> Iterator[None]:
    """Put any refusal in the block into these words."""
    try:
        yield
    except Refusal as refusal:
        raise ValueError(refusal.message(remedies)) from None


@contextmanager
def in_file(path: str | os.PathLike[str]) -> Iterator[None]:
    """Say which file a fault was found in, for checks that see only a DataFrame."""
    try:
        yield
    except Refusal as refusal:
        message = refusal.message
        raise Refusal(lambda remedies: f"{path}: {message(remedies)}") from None
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
