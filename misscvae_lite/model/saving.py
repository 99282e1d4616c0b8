"""A saved model's folder: safetensors weights, and JSON with a format version."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.profile import Profile
from misscvae_lite.files import check_writable, scratch_folder, writing

from .changes import Change
from .encoding import Column, Columns
from .migrations import STEPS

if TYPE_CHECKING:
    from .base import SurvivalEstimator

FORMAT_VERSION = 4
_NOT_SAVED = ("device", "verbose")
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"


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
            model._restore(about, self.weights)
            _try_out(model)
        except (LookupError, TypeError, RuntimeError) as error:
            why = "does not describe its own weights. Copy it again."
            raise ValueError(f"{self.folder} {why}") from error
        model.fitted_ = True
        return model


def _try_out(model: "SurvivalEstimator") -> None:
    """Predict for a blank record, which fails unless the description and the weights agree."""
    blank = model.columns_.encode(dict.fromkeys(model.feature_names_in_, np.array([np.nan])))
    model._incidence(blank, torch.ones(1).double()).view(1, model.n_causes_, 1)


def check_target(folder: str | os.PathLike[str]) -> None:
    """Refuse a folder in which saving would destroy anything but an earlier model."""
    target = Path(folder)
    if target.is_file():
        raise FileExistsError(f"{target} is a file. Give a folder for the model.")
    if (target / DESCRIPTION).exists() != (target / WEIGHTS).exists():
        raise FileExistsError(
            f"{target} holds a {DESCRIPTION} or {WEIGHTS} that is not part of a saved model. "
            "Choose another folder."
        )
    check_writable(target)


def write(
    folder: str | os.PathLike[str], description: dict[str, Any], weights: dict[str, Tensor]
) -> None:
    """Write both files in full before either replaces an earlier model's. Other files stay."""
    check_target(folder)
    data = safetensors.torch.save({name: w.cpu().contiguous() for name, w in weights.items()})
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
    except (LookupError, TypeError) as error:
        raise damaged from error
    return Saved(source, description, weights)
