"""What a study with `analysis.at_most` chooses: which predictors, and which lengths to compare."""

from dataclasses import dataclass

from misscvae_lite.cprd import Cohort
from misscvae_lite.data.names import find_column
from misscvae_lite.study.settings import Analysis

LADDER = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50, 100)
MOST_SHORTER = 4  # lengths under the study's own that are compared, since each needs its own fits


@dataclass(frozen=True)
class ShortLists:
    """The predictors that the rule chose, each list in the order of choosing.

    Attributes:
        final: From everyone, for the final models.
        folds: From those who train in each fold of the cross-validation.
        refits: From the people of each refit for stability.
    """

    final: list[str]
    folds: list[list[str]]
    refits: list[list[str]]


def settled(analysis: Analysis, cohort: Cohort) -> Analysis:
    """Return the settings, with `always_keep` spelled as the cohort's predictors are."""
    source = "analysis.always_keep: the cohort, among its predictors,"
    kept = [find_column(name, cohort.predictors, source) for name in analysis.always_keep]
    kept = list(dict.fromkeys(kept))
    if kept and analysis.at_most is None:
        raise ValueError(
            "analysis.always_keep is for a short list, and every predictor is kept without one. "
            "Add `at_most`, or remove the key."
        )
    if analysis.at_most and len(kept) > analysis.at_most:
        raise ValueError(
            f"analysis.always_keep names {len(kept)} predictors, which count towards at_most. "
            f"Raise that to {len(kept)} or more, or keep fewer."
        )
    return analysis.model_copy(update={"always_keep": kept})


def lengths(analysis: Analysis, candidates: int) -> list[int]:
    """The numbers of predictors to compare: a few up to twice the study's own, and all of them."""
    assert analysis.at_most
    own, fewest = min(analysis.at_most, candidates), max(1, len(analysis.always_keep))
    shorter = [n for n in LADDER if fewest < n < own][1 - MOST_SHORTER :]
    longer = [n for n in (round(1.5 * own), 2 * own) if n <= 0.8 * candidates]
    return sorted({fewest, *shorter, own, *longer, candidates})
