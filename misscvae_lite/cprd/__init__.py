"""From a study file and a user's own records to one row per patient."""

from misscvae_lite.cprd.build import build_cohort, build_with_later, write_cohort
from misscvae_lite.cprd.cohort import Cohort
from misscvae_lite.cprd.nafld import load_nafld, write_nafld
from misscvae_lite.cprd.study import Study, load_study
from misscvae_lite.cprd.synthetic import write_synthetic_extract

__all__ = [
    "Cohort",
    "Study",
    "build_cohort",
    "build_with_later",
    "load_nafld",
    "load_study",
    "write_cohort",
    "write_nafld",
    "write_synthetic_extract",
]
