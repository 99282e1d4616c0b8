"""`misscvae fit`, `predict`, `adapt` and `update`: from a table on disk to a model, and back."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from misscvae_lite.baselines import load_model
from misscvae_lite.cprd import Cohort
from misscvae_lite.data import check_output, find_column, write_table
from misscvae_lite.data.derivation import Derivation
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import listed, plain
from misscvae_lite.data.reading.dictionary import described, read_dictionary
from misscvae_lite.data.reading.patients import Roles, read_new_patients, read_patients
from misscvae_lite.data.small_groups import pooling_note
from misscvae_lite.data.weights import read_weights
from misscvae_lite.model import MissCVAE
from misscvae_lite.model.base import SurvivalEstimator
from misscvae_lite.model.latent import LatentModel
from misscvae_lite.model.saving import check_target
from misscvae_lite.refusals import in_file
from misscvae_lite.study.event_codes import models_codes

KINDS = {
    "number": "Numbers",
    "flag": "Flags",
    "category": "Categories",
    "constant": "Too few different values to use, apart from whether they are missing",
}


class Reading(NamedTuple):
    """How a saved model is to read a table. `unknown` is empty for all columns, None for none."""

    trust: Sequence[str]
    unknown: Sequence[str] | None

    def model(self, folder: Path) -> SurvivalEstimator:
        model = load_model(folder).trusting(*self.trust)
        if self.unknown is None:
            return model
        with in_file(folder):
            return model.unknown_if_blank(*self.unknown)


def fit_table(
    path: Path,
    out: Path,
    roles: Roles,
    known_at_start: Sequence[str],
    seed: int,
    device: str,
    dictionary: Path | None,
) -> str:
    """Fit to every column that has no other role, save the model, and return a summary."""
    check_target(out)
    X, y, meaning, notes = _training_table(path, roles, known_at_start, dictionary)
    with in_file(path):
        model = MissCVAE(random_state=seed, device=device)
        model.fit(X, y, meaning=meaning)
    model.save(out)
    kinds = pd.Series({column.name: column.kind for column in model.columns_.columns})
    unit = f" {meaning.time_unit}" if meaning.time_unit else ", and has no time unit (--time-unit)"
    unlabelled = [name for name in kinds.index if not meaning.titles.get(name)]
    if len(model.pooled_):
        notes.append(pooling_note(model.pooled_, model.meaning_.small_cell_threshold))
    notes += _weighting(model, X, meaning.weight)
    if dictionary and unlabelled:
        notes.append(f"The dictionary has no label for: {', '.join(map(str, unlabelled))}.")
    return "\n".join(
        [
            *(f"Note: {note}" for note in notes),
            f"Fitted to {len(X):,} rows: {_outcomes(meaning, y)}.",
            *(f"{KINDS[str(kind)]}: {', '.join(own.index)}" for kind, own in kinds.groupby(kinds)),
            f"Wrote {out}. It predicts up to time {model.max_time_:.10g}{unit}.",
        ]
    )


def _weighting(model: SurvivalEstimator, X: pd.DataFrame, weight: str | None) -> list[str]:
    """Say what the rows from which a model has just learned stood for."""
    notes = []
    if weight and X[weight].nunique() > 1:
        notes.append(f"Estimates are weighted by '{weight}', and counts are not.")
    if model.n_copies_:
        notes.append(
            f"Copies of another row: {model.n_copies_:,} of {len(X):,}. Each was merged into that "
            f"row as weight, which leaves {len(X) - model.n_copies_:,} people."
        )
    return notes


def _training_table(
    path: Path, roles: Roles, known_at_start: Sequence[str], dictionary: Path | None
) -> tuple[pd.DataFrame, pd.DataFrame, Meaning, list[str]]:
    """Read a table by the roles given, with its id and weights. A saved cohort knows its own."""
    own_outcome = (roles.duration, roles.event) == ("duration", "event")
    cohort = Cohort.load(path) if own_outcome and Cohort.is_saved_at(path) else None
    if cohort:
        used = [*cohort.predictors, cohort.id, "duration", "event", *roles.categorical]
        weight = roles.weight or cohort.weight
        own = {
            "id": roles.id or cohort.id,
            "drop": [*roles.drop, *cohort.table.columns.difference([*used, roles.id, weight])],
            "weight": weight,
            "categorical": [*roles.categorical, *cohort.categorical],
            "causes": roles.causes or cohort.causes,
            "time_unit": roles.time_unit or cohort.time_unit,
        }
        roles = roles.model_copy(update=own)
        known_at_start = [*cohort.meaning.known_at_start, *known_at_start]
        if cohort.time_unit not in (None, roles.time_unit):
            raise ValueError(f"{path} is a cohort in {cohort.time_unit}. Leave out --time-unit.")
    elif not {"duration", "event"} <= roles.model_fields_set:
        raise ValueError(f"{path}: name its outcome, with --duration and --event.")
    roles = roles.model_copy(update={"drop": [name for name in roles.drop if name != roles.id]})
    table, y, predictors, meaning, notes = read_patients(
        path, roles, (), known_at_start, (), dictionary
    )
    if cohort:
        known = cohort.meaning.of(predictors)
        meaning = replace(
            known,
            id=meaning.id,
            weight=meaning.weight,
            causes=meaning.causes,
            time_unit=meaning.time_unit,
            missing=known.missing | meaning.missing,
            known_at_start=meaning.known_at_start,
        )
    if dictionary:
        given = read_dictionary(dictionary)
        with in_file(dictionary):
            others = [name for name in [*table.columns, *roles.drop] if name not in predictors]
            given = replace(given, event=meaning.event, causes=meaning.causes)
            meaning = described(meaning, given.matched(predictors, others), table)
        predictors = [name for name in predictors if name not in meaning.without]  # nobody has one
    return (
        table[[*predictors, *filter(None, [meaning.id, meaning.weight])]],
        y,
        meaning.of(predictors),
        notes,
    )


def _outcomes(meaning: Meaning, y: pd.DataFrame) -> str:
    """Count each kind of ending, so that the user sees how the events were read."""
    counts = y["event"].astype(int).value_counts().sort_index()
    return ", ".join(
        f"{n:,} with {_cause_name(meaning, code)}" if code else f"{n:,} censored"
        for code, n in zip(counts.index, counts, strict=True)
    )


def _cause_name(meaning: Meaning, code: int) -> str:
    return "event 1" if code == 1 and not meaning.names_its_outcome else meaning.cause(code)


def predict_table(
    folder: Path,
    path: Path,
    out: Path,
    roles: Roles,
    reading: Reading,
    times: Sequence[str],
    cause: int,
) -> str:
    """Write the id column, `risk_T` for each time T as it was typed, and any notes on rows."""
    if check_output(out).exists() and path.exists() and out.samefile(path):
        raise ValueError(f"--out would replace the table {path}. Choose another name.")
    model = reading.model(folder)
    meaning = model.meaning_ = replace(
        model.meaning_, id=roles.id or model.meaning_.id, weight=None
    )
    X = read_new_patients(path, model.profile_, meaning, roles, blanks=model.blanks_).table
    if roles.id:
        find_column(roles.id, X.columns, path)
    with in_file(path):
        risks = model.predict_table(X, times, cause)
    notes = risks["note"][risks["note"] != ""]
    write_table(risks if len(notes) else risks.drop(columns="note"), out)

    unit = meaning.time_unit or "the unit of the training durations: the model has no time unit"
    lines = [f"Wrote {len(X):,} rows to {out}: the risk of {_cause_name(meaning, cause)}."]
    lines.append(f"Times are in {unit}.")
    account = meaning.account()
    lines += [f"{part}: {account[part]}" for part in ("Included", "Excluded") if part in account]
    if absent := [repr(name) for name in meaning.histories if name not in X]:
        lines.append(f"The table has no column {listed(absent, 'or')}, so check that yourself.")
    if meaning.id and meaning.id not in X:
        lines.append(f"The table has no column '{meaning.id}', so rows are matched by their order.")
    for note, rows in notes.value_counts().head(10).items():
        warnings.warn(f"{note} ({rows:,} of {len(X):,} rows, marked under 'note')", stacklevel=1)
    return "\n".join([*lines, *_unknown(model, X), *_habits(model, X)])


def _unknown(model: SurvivalEstimator, X: pd.DataFrame) -> list[str]:
    """Say how blanks were read, and which columns were absent: a heading may be misspelled."""
    named = model.blanks_.named if model.blanks_ else frozenset()
    if not named:
        return []
    derivation = Derivation(model.meaning_, model.profile_)
    names = [name for name in derivation.columns if name in named]
    where = (
        "any column"
        if len(names) == len(derivation.columns)
        else listed(sorted(map(repr, named)), "or")
    )
    lines = [f"A blank in {where} means not known, so a risk is the average over what it may be."]
    if absent := [repr(name) for name in names if not derivation.can_give(name, X.columns)]:
        lines.append(f"Not in the table, so unknown for everyone: {', '.join(absent)}.")
    return lines


def _habits(model: SurvivalEstimator, X: pd.DataFrame) -> list[str]:
    """Say where testing differs from training, and what can be done about it."""
    if (habits := model.testing_habits(X)).empty:
        return []
    advice = "Check the model on some outcomes from here. `misscvae update` can then mend it."
    if model.changes_:
        done = ", then ".join(map(str, model.changes_))
        advice = f"This model was {done}, which allows for that if these records are from there."
    return [
        "Testing habits differ from training, so a missing value may mean something else here.",
        *(
            f"  {name}: recorded for {here:.0%} here, and {training:.0%} in training"
            for name, training, here in habits.head(10).itertuples()
        ),
        advice,
    ]


def _to_change(folder: Path, out: Path, reading: Reading) -> SurvivalEstimator:
    if out.exists() and folder.exists() and out.samefile(folder):
        raise ValueError(f"--out would replace the model {folder}. Choose another folder.")
    check_target(out)
    return reading.model(folder)


def adapt_table(folder: Path, path: Path, out: Path, roles: Roles, reading: Reading) -> str:
    """Save a copy of a model that has been adapted to a new site's predictors, if that is safe."""
    model = _to_change(folder, out, reading)
    if not isinstance(model, LatentModel):
        raise ValueError(
            f"{folder} holds a Cox model. Only MissCVAE adapts: use `misscvae update`."
        )
    X, _, _, theirs, _ = read_new_patients(
        path, model.profile_, model.meaning_, roles, blanks=model.blanks_
    )
    name = theirs.weight
    with in_file(path):
        weights = read_weights(X.pop(name), len(X), f"Column {name!r}") if name else None
        adapted = model.adapt(X, sample_weight=weights)
    adapted.save(out)
    assert adapted.adaptation_
    result = "the adapted model" if adapted.adaptation_.adapted else "the model, unchanged"
    return "\n".join([*_unknown(model, X), adapted.adaptation_.reason, f"Wrote {out}: {result}."])


def update_table(
    folder: Path, path: Path, out: Path, roles: Roles, reading: Reading, same_outcome: bool
) -> str:
    """Save a copy of a model that has been updated with a site's outcomes."""
    model = _to_change(folder, out, reading)
    with in_file(folder):
        model._hazards()
    meaning = model.meaning_
    X, y, theirs = _local_table(path, model, roles)
    with in_file(path):
        updated = model.update(X, y, theirs, same_outcome)
    updated.save(out)
    last = min(model.max_time_, float(y["duration"].max()) * meaning.per_unit(theirs))
    old, new = (each.predict_table(X, [last])[f"risk_{last}"] for each in (model, updated))
    left_out = f" It is not for the other {new.isna().sum():,}." if new.hasnans else ""
    weights = X[theirs.weight][new.notna()] if theirs.weight else None
    before, after = (np.average(risks[new.notna()], weights=weights) for risks in (old, new))
    notes = [f"Note: {note}" for note in _weighting(updated, X, theirs.weight)]
    if meaning.weight and not theirs.weight:
        notes.append(
            f"Note: The model was fitted with weights, and the table has no column "
            f"'{meaning.weight}', so its rows count equally. If they have weights, add --weight."
        )
    return "".join(f"{line}\n" for line in [*_unknown(model, X), *notes]) + (
        f"Updated with {new.count():,} {'rows' if updated.n_copies_ else 'people'}: "
        f"{_outcomes(meaning, y[new.notna()])}.{left_out}\n"
        f"Their mean risk of {_cause_name(meaning, 1)} by "
        f"{last:g}{f' {meaning.time_unit}' if meaning.time_unit else ''} goes from "
        f"{before:.1%} to {after:.1%}.\n"
        f"Wrote {out}: a model that was {', then '.join(map(str, updated.changes_))}."
    )


def _local_table(
    path: Path, model: SurvivalEstimator, roles: Roles
) -> tuple[pd.DataFrame, pd.DataFrame, Meaning]:
    """Read a site's table as the model's was read. A saved cohort knows its own outcome."""
    meaning, given = model.meaning_, roles.model_dump(exclude_unset=True, exclude_none=True)
    if not Cohort.is_saved_at(path):
        usual = {"duration": meaning.duration, "event": meaning.event}
        roles = roles.model_copy(update=usual | given)
        roles = roles.model_copy(update={"event_codes": models_codes(path, roles, model)})
        X, y, _, theirs, _ = read_new_patients(
            path, model.profile_, meaning, roles, True, model.blanks_
        )
        renamed = plain(roles.duration) != plain(meaning.duration)
        if renamed and meaning.time_unit and not theirs.time_unit:
            raise ValueError(
                f"{path}: the model's durations were {meaning.duration!r}, in {meaning.time_unit}. "
                f"Give the unit of {roles.duration!r} with --time-unit."
            )
        return X, y, theirs
    known = Cohort.load(path).known
    roles = roles.model_copy(update={"weight": roles.weight or known.weight})
    X, y, _, theirs, _ = read_new_patients(
        path, model.profile_, meaning, roles, True, model.blanks_
    )
    if known.time_unit and theirs.time_unit not in (None, known.time_unit):
        raise ValueError(f"{path} is a cohort in {known.time_unit}. Leave out --time-unit.")
    unit = (known.time_unit or theirs.time_unit) if meaning.time_unit else theirs.time_unit
    return (
        X,
        y,
        replace(
            known,
            time_unit=unit,
            duration=theirs.duration,
            event=theirs.event,
            weight=theirs.weight,
        ),
    )
