"""Scores for anyone's predictions: curves of shape (rows, times), or risks at one horizon.

`sample_weight` says how many people of the population each row stands for. Only the weights'
ratios matter, and intervals allow for their being unequal.
"""

from misscvae_lite.metrics.calibration import (
    calibration,
    calibration_curve,
    fit_recalibration,
    observed_risk,
)
from misscvae_lite.metrics.censoring import Censoring, fit_censoring
from misscvae_lite.metrics.concordance import concordance_td, concordance_td_competing
from misscvae_lite.metrics.decision import net_benefit, net_benefit_scores
from misscvae_lite.metrics.estimators import (
    aalen_johansen,
    event_rate,
    follow_up_reaches,
    kaplan_meier,
    log_rank,
    nelson_aalen,
)
from misscvae_lite.metrics.horizon import auc_at, brier_at, c_index, harrell_c, scaled_brier_at
from misscvae_lite.metrics.jackknife import Estimate, Score
from misscvae_lite.metrics.likelihood import (
    negative_log_likelihood,
    negative_log_likelihood_competing,
)
from misscvae_lite.metrics.planning import pool, sample_size
from misscvae_lite.metrics.scores import (
    brier_score,
    integrated_brier_score,
    integrated_brier_score_competing,
    integrated_nbll,
    integrated_nbll_competing,
    integrated_score,
    integrated_squared_error,
)
from misscvae_lite.metrics.slopes import calibration_slope, royston_d
from misscvae_lite.metrics.status import censoring_weights

__all__ = [
    "Censoring",
    "Estimate",
    "Score",
    "aalen_johansen",
    "auc_at",
    "brier_at",
    "brier_score",
    "c_index",
    "calibration",
    "calibration_curve",
    "calibration_slope",
    "censoring_weights",
    "concordance_td",
    "concordance_td_competing",
    "event_rate",
    "fit_censoring",
    "fit_recalibration",
    "follow_up_reaches",
    "harrell_c",
    "integrated_brier_score",
    "integrated_brier_score_competing",
    "integrated_nbll",
    "integrated_nbll_competing",
    "integrated_score",
    "integrated_squared_error",
    "kaplan_meier",
    "log_rank",
    "negative_log_likelihood",
    "negative_log_likelihood_competing",
    "nelson_aalen",
    "net_benefit",
    "net_benefit_scores",
    "observed_risk",
    "pool",
    "royston_d",
    "sample_size",
    "scaled_brier_at",
]
