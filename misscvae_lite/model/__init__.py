"""The three models, one class each, and the survival heads that they share.

- `paper.py`: `PaperMissCVAE`, the model of Hong et al.
- `default.py`: `MissCVAE`, the recommended model. Its `fit` calls the four steps in turn.
- `joint.py`: `JointMissCVAE`, which trains the default's factor model together with a head.
"""

from .default import MissCVAE
from .heads import Head
from .joint import JointMissCVAE
from .missing_tests import rank_missing_tests, risk_after_tests
from .network_heads import DeSurv, PiecewiseHazard
from .paper import PaperMissCVAE

__all__ = [
    "DeSurv",
    "Head",
    "JointMissCVAE",
    "MissCVAE",
    "PaperMissCVAE",
    "PiecewiseHazard",
    "rank_missing_tests",
    "risk_after_tests",
]
