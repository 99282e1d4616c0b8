"""Survival prediction straight from incomplete records."""

from typing import TYPE_CHECKING

from .lazy import on_first_use

if TYPE_CHECKING:
    from . import metrics
    from .data.meaning import Meaning
    from .model import JointMissCVAE, MissCVAE, PaperMissCVAE

__all__ = ["JointMissCVAE", "Meaning", "MissCVAE", "PaperMissCVAE", "metrics"]
_MODELS = dict.fromkeys(["JointMissCVAE", "MissCVAE", "PaperMissCVAE"], "model")
__getattr__, __dir__ = on_first_use(
    __name__, _MODELS | {"Meaning": "data.meaning", "metrics": "metrics"}
)
