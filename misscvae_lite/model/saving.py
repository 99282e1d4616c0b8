"""A saved model's folder: safetensors weights, and JSON with a format version."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from torch import Tensor

from misscvae_lite.data.blanks import Blanks
from misscvae_lite.data.kinds import Kind
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.profile import Profile
from misscvae_lite.files import check_writable, scratch_folder, writing

from .encoding import Column, Columns
from .history import Action, Change
from .migrations import STEPS
from .record_model import Entries, RecordModel

if TYPE_CHECKING:
    from .base import SurvivalEstimator

FORMAT_VERSION = 7
_NOT_SAVED = ("device", "verbose")
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_RECORD = "record_model."  # begins the names of its tables, among the weights
_MARK = {"written_by": "misscvae_lite"}  # in the header of the weights
#: What a description that was edited by hand can lead to.
_FAULTS = (LookupError, TypeError, ValueError, AttributeError, AssertionError, RuntimeError)


def save(model: "SurvivalEstimator", folder: str | os.PathLike[str]) -> None:
    """Write what every kind of model knows, with what its own `_state` adds."""
    own, weights = model._state()
    settings = model.get_params(deep=False)
    settings = {name: value for name, value in settings.items() if name not in _NOT_SAVED}
    if not isinstance(settings.get("random_state"), Integral):
        settings["random_state"] = None
    description = {
        "kind": model.kind,
        "settings": settings | own.pop("settings", {}),
        "max_time": model.max_time_,
        "causes": model.n_causes_,
        "meaning": asdict(model.meaning_),
        "recalibration": model.recalibration_,
        "changes": [asdict(change) for change in model.changes_],
        "columns": [asdict(column) for column in model.columns_.columns],
        "profile": asdict(model.profile_),
        "blanks": None,
    }
    if model.blanks_ and model.record_model_:
        description["blanks"] = asdict(model.blanks_) | {"named": sorted(model.blanks_.named)}
        weights = weights | {
            _RECORD + n: getattr(model.record_model_, n) for n in RecordModel.TABLES
        }
    write(folder, description | own, weights)


@dataclass
class Saved:
    """What a model's folder holds, in the current format."""

    folder: Path
    description: dict[str, Any]
    weights: dict[str, Tensor]

    def as_one_of(self, classes: Iterable[type["SurvivalEstimator"]], **settings: Any) -> Any:
        """Return the model, as the first class of its kind. `settings` replace the saved ones."""
        about = self.description
        cls = next((cls for cls in classes if cls.kind == about.get("kind")), None)
        if cls is None:
            raise ValueError(
                f"{self.folder} holds a model of the kind {about.get('kind')!r}. Open it with "
                "misscvae_lite.baselines.load_model, or a later release."
            )
        try:
            model = cls(**about["settings"] | settings)
            model.columns_ = Columns([Column(**column) for column in about["columns"]])
            model.max_time_, model.n_causes_ = about["max_time"], about["causes"]
            model.meaning_ = Meaning(**about["meaning"])
            model.profile_ = Profile.from_dict(about["profile"])
            model.recalibration_ = about["recalibration"]
            model.changes_ = tuple(map(Change.from_dict, about["changes"]))
            weights = dict(self.weights)
            if blanks := about["blanks"]:
                model.blanks_ = Blanks(**blanks | {"named": frozenset(blanks["named"])})
                tables = [weights.pop(_RECORD + name) for name in RecordModel.TABLES]
                model.record_model_ = RecordModel(Entries(model.columns_), *tables)
            model._restore(about, weights)
            _try_out(model)
        except _FAULTS as error:
            why = "does not describe its own weights, so it is damaged or edited. Copy it again."
            raise ValueError(f"{self.folder / DESCRIPTION} {why}") from error
        model.fitted_ = True
        return model


def _try_out(model: "SurvivalEstimator") -> None:
    """Predict for a blank record, which fails unless the description and the weights agree."""
    names, meaning = list(model.feature_names_in_), model.meaning_
    kinds = {name: summary.kind for name, summary in model.profile_.predictors.items()}
    columns = model.columns_.columns
    sound = {
        "names": list(kinds) == names,
        "kinds": {*kinds.values(), *(column.kind for column in columns)} <= set(get_args(Kind)),
        "ranges": all(len(column.ends) in (0, 2) for column in columns),
        "changes": all(change.action in get_args(Action) for change in model.changes_),
        "meaning": meaning.of(names) == meaning and meaning.account(),
    }
    if faulty := [part for part, is_sound in sound.items() if not is_sound]:
        raise ValueError(f"These parts of the description are faulty: {', '.join(faulty)}.")
    blank = model._known(model._screen(pd.DataFrame(np.nan, [0], names)))
    [(_, records, n_draws)] = blank.batches(1)
    model._incidence(records, torch.ones(1).double()).view(n_draws, model.n_causes_, 1)


def check_target(folder: str | os.PathLike[str]) -> None:
    """Refuse a folder in which saving would destroy anything but a model, or half of one."""
    target = Path(folder)
    if target.is_file():
        raise FileExistsError(f"{target} is a file. Give a folder for the model.")
    there = [target / name for name in (DESCRIPTION, WEIGHTS) if (target / name).exists()]
    if there:
        with there[0].open("rb") as file:
            opening = file.read(200)
        if b"weights_sha256" not in opening and _MARK["written_by"].encode() not in opening:
            raise FileExistsError(
                f"{there[0]} is not part of a saved model. Move it, or choose another folder."
            )
    check_writable(target)


def write(
    folder: str | os.PathLike[str], description: dict[str, Any], weights: dict[str, Tensor]
) -> None:
    """Write both files in full before either replaces an earlier model's. Other files stay."""
    check_target(folder)
    tensors = {name: w.cpu().contiguous() for name, w in weights.items()}
    data = safetensors.torch.save(tensors, metadata=_MARK)
    header = {"format_version": FORMAT_VERSION, "weights_sha256": hashlib.sha256(data).hexdigest()}
    text = json.dumps(header | description, indent=1, default=lambda number: number.item())
    target = Path(folder)
    with writing(target), scratch_folder(target) as scratch:
        Path(scratch, WEIGHTS).write_bytes(data)
        Path(scratch, DESCRIPTION).write_text(text + "\n", encoding="utf-8")
        for name in (WEIGHTS, DESCRIPTION):
            Path(scratch, name).replace(target / name)


def read(folder: str | os.PathLike[str]) -> Saved:
    """Read a model's folder, from this release or any earlier one."""
    source = Path(folder)
    for name in (DESCRIPTION, WEIGHTS):
        if not (source / name).is_file():
            raise FileNotFoundError(f"{source} has no {name}. Give the folder of a saved model.")
    damaged = ValueError(f"{source / DESCRIPTION} is damaged. Copy the model again.")
    try:
        description = json.loads((source / DESCRIPTION).read_bytes())
        version, digest = int(description["format_version"]), description.get("weights_sha256")
    except (ValueError, LookupError, TypeError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise ValueError(
            f"{source} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade misscvae_lite."
        )
    data = (source / WEIGHTS).read_bytes()
    if hashlib.sha256(data).hexdigest() != digest:
        raise ValueError(f"{source / WEIGHTS} is damaged, or is another model's. Copy it again.")
    weights = safetensors.torch.load(data)
    try:
        for earlier in range(version, FORMAT_VERSION):
            description, weights = STEPS[earlier](description, weights)
    except _FAULTS as error:
        raise damaged from error
    return Saved(source, description, weights)
