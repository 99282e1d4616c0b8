"""What a validation takes from its saved model: how to read a table, and what the columns mean."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.cprd.study import Study
from misscvae_lite.data.checks.screening import is_numeric
from misscvae_lite.data.labels import match_labels
from misscvae_lite.data.meaning import RULES, WORDS, Meaning
from misscvae_lite.data.names import plain
from misscvae_lite.data.reading.table_file import TableFile
from misscvae_lite.model.base import SurvivalEstimator
from misscvae_lite.study.event_codes import models_codes


def read_as_trained(study: Study, model: SurvivalEstimator) -> Study:
    """Give a table's study the model's event codes, missing-value codes, categories and weights."""
    data, meaning = study.data, model.meaning_
    if not isinstance(data, Table):
        return study
    study.inputs()  # which names a file that is not there
    roles = [data.duration, data.event, data.id, data.practice, data.region, *data.drop]
    wanted = set(map(plain, [*model.profile_.predictors, *meaning.missing]))
    wanted |= {plain(meaning.weight)} if meaning.weight else set()
    wanted -= set(map(plain, filter(None, roles)))
    named = [data.duration, data.event]
    file = TableFile(data.path, named, lambda name: plain(name) in wanted, data.sheet)
    columns = {plain(name): name for name in file.columns}

    missing = data.missing
    if isinstance(missing, Mapping):
        missing = [f"{name}={code}" for name, codes in missing.items() for code in codes]
    for name, codes in meaning.missing.items():
        missing = missing + [f"{name}={code}" for code in codes if plain(name) in columns]
    typed = set(map(plain, [*data.categorical, *study.names(), *(data.tests or ())]))
    categories = [
        columns[plain(name)]
        for name, summary in model.profile_.predictors.items()
        if plain(name) in columns.keys() - typed
        and summary.kind == "category"
        and not is_numeric(name, summary, meaning)
    ]
    if meaning.weight and not data.weight:
        data = data.model_copy(update={"weight": columns.get(plain(meaning.weight))})
    changes = {
        "event_codes": models_codes(data.path, data, model),
        "missing": missing,
        "categorical": [*data.categorical, *categories],
    }
    return study.model_copy(update={"data": data.model_copy(update=changes)})


def described(known: Meaning, model: Meaning, n_causes: int, checked: Collection[str]) -> Meaning:
    """Fill in a cohort's description from a model's, wherever the study is silent.

    When follow-up started, what censored it and how people were found are facts about the model's
    own cohort, so they are not taken. Nor is a rule of eligibility that could not be applied.

    Args:
        n_causes: How many causes the two share.
        checked: The columns by which people outside the model's eligibility were left out.
    """
    parts: dict[str, Any] = {}
    for part in (*RULES, *WORDS):
        theirs = {name: fact for name, fact in getattr(model, part).items() if name != model.event}
        parts[part] = theirs | {name: fact for name, fact in getattr(known, part).items() if fact}
    parts["ranges"] |= _in_both(known.ranges, model.ranges)
    applied = {name: rule for name, rule in model.eligible.items() if name in checked}
    parts["eligible"] = known.eligible | applied | _in_both(known.eligible, applied)
    barred = [name for name in model.without if name in checked]
    parts["without"] = list({plain(name): name for name in [*known.without, *barred]}.values())
    if not known.requires and set(model.requires) <= set(checked):
        parts |= {"requires": model.requires, "at_least": model.at_least}
    parts["known_at_start"] = [*known.known_at_start, *model.known_at_start]
    if model.names_its_outcome and not known.names_its_outcome:
        names = model.named_causes or [model.cause(code) for code in range(1, n_causes + 1)]
        parts["causes"] = [*names[:n_causes], *known.causes[n_causes:]]
    return replace(known, **parts)


def _in_both(ours: Mapping[str, list[Any]], theirs: Mapping[str, list[Any]]) -> dict[str, Any]:
    """For each column that both limit, the range or the levels that both allow."""
    both: dict[str, Any] = {}
    for name in ours.keys() & theirs.keys():
        own, other = ours[name], theirs[name]
        if isinstance(own[0], str) or isinstance(other[0], str):
            allowed = match_labels(np.array(own, dtype=object), list(map(str, other))) >= 0
            both[name] = [x for x, kept in zip(own, allowed, strict=True) if kept] or own
        else:
            both[name] = [max(own[0], other[0]), min(own[1], other[1])]
    return both
