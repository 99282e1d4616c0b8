"""Every method in the book, by name. All fit and predict as `MissCVAE` does.

Most are a way of handling missing values (`WAYS`) followed by a learner: `Cox`, `SplineCox` or
`Network`. `METHODS` names the usual pairs, and `Cox(missing="ice_mask")` makes any other.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

from misscvae_lite.baselines.boosting import SurvivalBoost, import_hazardous
from misscvae_lite.baselines.cox import Cox, SplineCox
from misscvae_lite.baselines.network import Network
from misscvae_lite.baselines.patterns import CompleteCases, PatternSubmodels, SharingSubmodels
from misscvae_lite.baselines.short_list import short_list
from misscvae_lite.baselines.titles import NAMES
from misscvae_lite.baselines.ways import WAYS
from misscvae_lite.model import JointMissCVAE, MissCVAE, PaperMissCVAE, saving
from misscvae_lite.model.base import SurvivalEstimator
from misscvae_lite.model.latent import LatentModel

#: The default model's head, training and transform, without its encoder.
_OURS: dict[str, Any] = {
    name: getattr(MissCVAE(), name) for name in ("head", "recipe", "n_networks", "unskew")
}

METHODS: dict[str, Callable[..., SurvivalEstimator]] = {
    "cw": partial(Network, "cw"),
    "cw_mask": partial(Network, "cw_mask"),
    "mean": partial(Network, "mean"),
    "ice": partial(Network, "ice"),
    "ri": partial(Network, "ri"),
    "mice_outcome": partial(Network, "mice_outcome", n_networks=5),
    "mice": partial(Network, "mice", n_networks=5),
    "minus_one": partial(Network, "minus_one"),
    "mim": partial(Network, "mim"),
    "misscvae_paper": partial(PaperMissCVAE, verbose=False),
    "misscvae_paper_no_mask_embedding": partial(PaperMissCVAE, mask_to_head=False, verbose=False),
    "complete_cases": partial(CompleteCases, "cw"),
    "pattern_submodels": PatternSubmodels,
    "sharing_submodels": SharingSubmodels,
    "mean_cox": partial(Cox, "mean"),
    "ri_cox": partial(Cox, "ri"),
    "mice_cox": partial(Cox, "mice_rubin"),
    "cox": partial(Cox, "mim"),
    "ri_mask_cox": partial(Cox, "ri_mask"),
    "mean_spline_cox": partial(SplineCox, "mean"),
    "ri_spline_cox": partial(SplineCox, "ri"),
    "mice_spline_cox": partial(SplineCox, "mice_rubin"),
    "mim_spline_cox": partial(SplineCox, "mim"),
    "spline_cox": partial(SplineCox, "ri_mask"),
    "mean_network": partial(Network, "mean", **_OURS),
    "ri_network": partial(Network, "ri", **_OURS),
    "mice_network": partial(partial(Network, "mice_rubin", **_OURS), n_networks=5),
    "mim_network": partial(Network, "mim", **_OURS),
    "ri_mask_network": partial(Network, "ri_mask", **_OURS),
    "mim_improved": partial(Network, "mim", head="piecewise", recipe="improved", n_networks=None),
    "survival_boost": SurvivalBoost,
    "misscvae_joint": partial(JointMissCVAE, verbose=False),
    "misscvae": partial(MissCVAE, verbose=False),
}
#: The paper's nine benchmarks, and the eleven methods of its Table 2.
BENCHMARKS = ("cw", "cw_mask", "mean", "ice", "ri", "mice_outcome", "mice", "minus_one", "mim")
TABLE_2 = (*BENCHMARKS, "misscvae_paper", "misscvae_paper_no_mask_embedding")


def make_method(name: str, random_state: int | None = 0) -> SurvivalEstimator:
    """A new, unfitted estimator. `METHODS` lists the names."""
    if name not in METHODS:
        raise ValueError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    if name == "survival_boost":
        import_hazardous()  # so that a study stops before it has fitted anything else
    return METHODS[name](random_state=random_state)


def takes_weights(name: str) -> bool:
    """Whether this method's `fit` takes `sample_weight`. One that does not stops if given any."""
    return make_method(name)._takes_weights


def method_name(model: SurvivalEstimator) -> str:
    """The name in `METHODS` that best describes a model that can be saved."""
    if isinstance(model, LatentModel):
        return str(model.kind)
    for name, make in METHODS.items():
        other = make()
        if type(other) is type(model) and vars(other).get("missing") == vars(model).get("missing"):
            return name
    return str(model.kind)


def load_model(folder: str | os.PathLike[str], **options: Any) -> SurvivalEstimator:
    """Open a saved model of any kind: MissCVAE, Cox or spline Cox.

    `options`, such as `device`, go to `MissCVAE.load`. A Cox model has no use for them.
    """
    saved = saving.read(folder)
    if saved.description.get("kind") in (Cox.kind, SplineCox.kind):
        return saved.as_one_of([Cox, SplineCox])
    return MissCVAE.load(folder, **options)


__all__ = [
    "BENCHMARKS",
    "METHODS",
    "NAMES",
    "TABLE_2",
    "WAYS",
    "Cox",
    "Network",
    "SplineCox",
    "load_model",
    "make_method",
    "method_name",
    "short_list",
    "takes_weights",
]
