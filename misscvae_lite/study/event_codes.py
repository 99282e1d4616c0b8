"""Read another table's events as a model's own were read. `update` and `validate` both do."""

from contextlib import suppress
from pathlib import Path

from scipy.special import xlogy

from misscvae_lite.data.events import ANSWERS, says_what_happened
from misscvae_lite.data.labels import label_key
from misscvae_lite.data.names import plain
from misscvae_lite.data.outcomes import DAYS, check_causes
from misscvae_lite.data.patients import Roles, read_new_patients
from misscvae_lite.data.table_file import TableFile
from misscvae_lite.model.base import SurvivalEstimator
from misscvae_lite.remedies import Refusal


def models_codes(path: Path, roles: Roles, model: SurvivalEstimator) -> dict[str, int]:
    """Return the `event_codes` by which to read a table. Any that the user gives come first.

    Words keep the codes that they had in training. Numbers, or yes and no, could also be taken as
    they stand. If that is another reading, it stops unless the column has the name that it had in
    training and the model's own reading fits these people better.
    """
    meaning, codes = model.meaning_, model.meaning_.event_codes
    if roles.event_codes or not codes:
        return roles.event_codes
    expected = [roles.duration, roles.event]
    file = TableFile(path, expected, lambda name: plain(name) == plain(roles.event), roles.sheet)
    labels = file.as_written(roles.event)
    found = sorted(set(map(label_key, labels.dropna().unique())))
    if not set(found) <= codes.keys():
        if says_what_happened(labels):
            return {}
        found = sorted(set(map(label_key, file.columns[roles.event].dropna().unique())))
    as_they_stand = {x: ANSWERS[x] for x in found if x in ANSWERS}
    as_they_stand |= {x: int(x) for x in found if x.isdigit()}
    as_in_training = {x: codes.get(x, codes.get(str(n), n)) for x, n in as_they_stand.items()}
    if as_in_training == as_they_stand:
        return codes | as_they_stand

    if 1 not in as_in_training.values():
        raise Refusal(
            lambda say: (
                f"{path}: column {roles.event!r}, read as it was in training, holds no outcome, "
                "but only censoring or competing events. If here 0 is censoring and 1 the "
                f"outcome, {say.recoding(as_they_stand)}. Code any competing events too."
            )
        )
    if plain(roles.event) != plain(meaning.event):
        doubt = f"the model's column {meaning.event!r} was recoded, and this one has another name"
    elif _fit_of(as_they_stand, path, roles, model) > _fit_of(codes, path, roles, model):
        doubt = "it was recoded in training, but here it fits the model better as it stands"
    else:
        return codes
    raise Refusal(
        lambda say: (
            f"{path}: column {roles.event!r} can be read in two ways: {doubt}. If it is coded as "
            f"in training, {say.recoding(as_in_training)}. If 0 is censoring and 1 the outcome, "
            f"{say.recoding(as_they_stand)}."
        )
    )


def _fit_of(codes: dict[str, int], path: Path, roles: Roles, model: SurvivalEstimator) -> float:
    """The mean log-likelihood of a table that is read by these codes, if it can be.

    Censoring has a density too, at a constant rate. Without it, whichever reading has fewer events
    would win wherever a unit of time is short.
    """
    meaning = model.meaning_
    with suppress(ValueError):  # any fault of the table itself is reported when it is read for use
        coded = roles.model_copy(update={"event_codes": codes})
        X, y, _, theirs, _ = read_new_patients(path, model.profile_, meaning, coded, outcomes=True)
        y = y.dropna()
        check_causes(y["event"], roles.event, meaning.causes)
        if theirs.time_unit and meaning.time_unit:
            y["duration"] *= DAYS[theirs.time_unit] / DAYS[meaning.time_unit]
        followed = y["duration"].clip(upper=model.max_time_).mean()
        censored = ((y["event"] == 0) & (y["duration"] <= model.max_time_)).mean()
        of_censoring = float(xlogy(censored, censored / followed) - censored)
        return model.trusting(*model.feature_names_in_).score(X.loc[y.index], y) + of_censoring
    return -float("inf")
