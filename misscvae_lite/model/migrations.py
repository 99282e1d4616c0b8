"""Bring a model that an earlier release saved up to today's format. Its risks stay the same."""

import re
from dataclasses import asdict
from typing import Any

from torch import Tensor, nn

from misscvae_lite.data.checks.alarms import reach
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.profile import Summary

from .combining import combine
from .committee import Committee
from .regression import Regression
from .training import initialise

Description = dict[str, Any]
Weights = dict[str, Tensor]


def from_format_1(description: Description, weights: Weights) -> tuple[Description, Weights]:
    """Format 1 knew only its id column, and each predictor's centre, scale and levels."""
    summaries = {}
    for column in description["columns"]:
        kind, mean, sd = column["kind"], column["centre"][0], column["scale"][0]
        summary: dict[str, Any] = {"recorded": None if column["has_gaps"] else 1.0}
        if kind == "flag":
            summary |= {"mean": mean, "shares": {"0": 1 - mean, "1": mean}}
        elif kind == "category":
            summary |= {"shares": dict(zip(column["levels"], column["centre"], strict=True))}
        elif kind == "number":
            summary |= {"mean": mean, "sd": sd}
            if mean > 2 * sd:  # near enough to normal to infer its range
                summary |= {"low": max(mean - 2.6 * sd, mean / 4), "high": mean + 3 * sd}
                summary |= {"size": mean}
        summaries[column["name"]] = {} if kind == "constant" else summary
    return description | {
        "kind": "misscvae",
        "settings": description["settings"] | {"unskew": False},
        "meaning": {"id": description["id_column"]},
        "profile": {"people": None, "predictors": summaries},
        "recalibration": None,
    }, weights


def from_format_2(description: Description, weights: Weights) -> tuple[Description, Weights]:
    """Format 2 had one class for three models, and no record of the codes that were vouched for."""
    for column in description["columns"]:
        summary = description["profile"]["predictors"][column["name"]]
        summary["kind"] = "flag" if summary.pop("flag", False) else column["kind"]
        if column["kind"] == "flag":
            column["levels"] = ["0", "1"]
        if column["kind"] == "constant":
            summary["size"] = None
        if column["name"] in description["meaning"].get("known_at_start", []):
            summary["piles"] = [summary[end] for end in ("low", "high") if summary[end]]
    adapted = (description.get("adaptation") or {}).get("adapted")
    done = ["adapted"] * bool(adapted) + ["recalibrated"] * bool(description["recalibration"])
    description["changes"] = [{"action": action, "profile": None} for action in done]
    if description["kind"] != "misscvae":
        return description, weights
    kind, settings = one_class_per_model(description["settings"])
    if kind != "misscvae_paper":  # its factor model gets a name of its own
        weights = {re.sub(r"^(\d+)\.(?!head\.)", r"\1.factors.", k): w for k, w in weights.items()}
    if kind == "misscvae":  # and here every network had a copy of the same one
        weights = {re.sub(r"^\d+\.(?=factors\.)", "", k): w for k, w in weights.items()}
    for head in [name.removesuffix("share") for name in weights if name.endswith("head.share")]:
        weights = _with_one_table(weights, head)
    return description | {"kind": kind, "settings": settings}, weights


def from_format_3(description: Description, weights: Weights) -> tuple[Description, Weights]:
    """Format 3 kept no range. It is inferred for marking values, but holds no effect flat."""
    for saved in description["profile"]["predictors"].values():
        summary = Summary(**saved)
        if summary.size is not None:
            lowest, highest = reach(summary)
            saved["ends"] = (
                [min(lowest, 0), max(highest, 0)] if summary.zeros else [lowest, highest]
            )
    used = Meaning(**description["meaning"]).of(description["profile"]["predictors"])
    return description | {"meaning": asdict(used)}, weights


def from_format_4(description: Description, weights: Weights) -> tuple[Description, Weights]:
    """Up to format 4, a fit did not pool small groups."""
    return description | {"meaning": description["meaning"] | {"small_cell_threshold": 0}}, weights


def from_format_5(description: Description, weights: Weights) -> tuple[Description, Weights]:
    """Up to format 5, a model took every blank as not recorded, and had no record model."""
    return description | {"blanks": None}, weights


def from_format_6(description: Description, weights: Weights) -> tuple[Description, Weights]:
    """Up to format 6, no fit or update had sampling weights."""
    for part in (description, *description["changes"]):
        part["profile"] = part["profile"] and part["profile"] | {"effective_people": None}
    return description, weights


def _with_one_table(weights: Weights, head: str) -> Weights:
    """Format 2 kept a blend's regressions and networks apart, and had no early effects."""
    old = {name.removeprefix(head): w for name, w in weights.items() if name.startswith(head)}
    n_inputs, n_causes = len(old["centre"]), len(old["level"])
    regressions = [Regression(n_inputs) for _ in range(n_causes)]
    committee = initialise(lambda: Committee(n_inputs, n_causes), seed=0)
    parts = nn.ModuleDict({"regressions": nn.ModuleList(regressions), "committee": committee})
    parts.double().requires_grad_(False).load_state_dict(old, strict=False)
    hazards = combine(regressions, committee, float(old["share"]), old["centre"], old["knots"])
    hazards.baseline += old["level"]
    new = {"knots": old["knots"].clone(), "share": old["share"]}
    new |= hazards.state_dict(prefix="hazards.")
    others = {name: w for name, w in weights.items() if not name.startswith(head)}
    return others | {head + name: w for name, w in new.items()}


def one_class_per_model(arguments: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the kind of model, and its arguments, that these meant to `MissCVAE` in 0.2."""
    settings = dict(arguments)
    encoder, kl_weight = settings.pop("encoder", "exact"), settings.pop("kl_weight", 0.01)
    survival_weight = settings.pop("survival_weight", None)
    if encoder == "exact" and survival_weight is None:
        return "misscvae", settings
    settings["survival_weight"] = 1.0 if survival_weight is None else survival_weight
    if settings.get("head", "blend") == "blend":
        settings["head"] = "piecewise"
    if encoder == "exact":
        return "misscvae_joint", settings
    settings.pop("values_to_head", None)
    usual = {"recipe": "improved", "n_networks": None, "value_dim": 8, "unskew": True}
    return "misscvae_paper", usual | settings | {"kl_weight": kl_weight}


#: For each released format but the latest, the step to the next.
STEPS = {
    1: from_format_1,
    2: from_format_2,
    3: from_format_3,
    4: from_format_4,
    5: from_format_5,
    6: from_format_6,
}
