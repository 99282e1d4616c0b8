"""The two meanings of a blank.

*Not recorded* is a fact about the patient: the record was searched, and has no such entry.
*Unknown* is a fact about the user, who has not looked. A blank means not recorded, unless the user
says otherwise, or hardly anyone with such a record had that blank in training. A model has next to
no evidence of what so odd a blank means, and the likeliest cause is a result that went astray.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.data.profile import Profile
from misscvae_lite.data.two_way import banded
from misscvae_lite.data.weighted_summaries import banded_by_weight
from misscvae_lite.data.weights import Weights

ALWAYS = 0.995  # a predictor that this share of people have is expected in every record
HARDLY_ANYONE = 0.02  # of the people who have one test of a panel lack another
TELLING = 3  # a companion makes a test's absence at least this many times rarer
FEWEST_TESTED = 10  # times the small-cell threshold: the people who show that tests go together
COMMON = 0.05  # a blank that this share of another site's people have is that site's habit
MAX_ROWS = 50_000  # more add nothing to these shares


@dataclass(frozen=True)
class Blanks:
    """Which blanks a model takes as unknown.

    Attributes:
        always: The predictors that next to nobody lacked.
        companions: For a test that belongs to a panel, the tests that seldom come without it.
        named: The columns in which the user says that every blank is unknown.
    """

    always: list[str]
    companions: dict[str, list[str]]
    named: frozenset[str] = frozenset()

    @classmethod
    def learn(
        cls, X: pd.DataFrame, profile: Profile, threshold: int, weights: Weights | None = None
    ) -> "Blanks":
        """Learn from a pooled table. `threshold` is the size of a small group."""
        shares = {
            name: summary.recorded or 0
            for name, summary in profile.predictors.items()
            if summary.kind != "constant"  # in a column of 1 or blank, a blank is an answer
        }
        tests = np.array([name for name, share in shares.items() if share < ALWAYS], dtype=object)
        some = slice(None, None, 1 + len(X) // MAX_ROWS)
        recorded = X.iloc[some].notna()[tests].to_numpy(np.float32)
        tested, people = recorded.sum(0, dtype=float), len(recorded)
        is_shown = tested >= FEWEST_TESTED * threshold
        both = (recorded.T @ recorded).astype(float)
        by_people = both, np.broadcast_to(tested[:, None], both.shape), people
        if weights is None:
            both = banded(*by_people, threshold)
        else:
            weighed = recorded.T * (weights[some] / weights[some].mean())
            tested = weighed.sum(1)
            by_weight = weighed @ recorded, np.broadcast_to(tested[:, None], both.shape), people
            both = banded_by_weight(by_people, by_weight, threshold)
        lacking = tested - both  # the people without the row's test, of those with the column's
        is_rare = lacking < np.maximum(threshold, HARDLY_ANYONE * tested)
        is_telling = TELLING * lacking <= np.outer(1 - tested / people, tested)
        goes_with = is_rare & is_telling & is_shown
        np.fill_diagonal(goes_with, False)
        pairs = zip(tests, goes_with, strict=True)
        return cls(
            always=[name for name, share in shares.items() if share >= ALWAYS],
            companions={test: tests[others].tolist() for test, others in pairs if others.any()},
        )

    def at_site(
        self,
        X: pd.DataFrame,
        tests: Collection[str],
        threshold: int,
        weights: Weights | None = None,
    ) -> "Blanks":
        """The rules for a model that learns from this pooled table of another site.

        A blank that is common there is no slip, so the model may learn what it means. It can for
        the `tests`, whose absence it reads.
        """
        odd = self.odd({name: X[name].isna().to_numpy() for name in X.columns})
        each = 1 if weights is None else weights
        shown = [name for name in tests if name in odd and odd[name].sum() >= 2 * threshold]
        usual = {name for name in shown if (odd[name] * each).sum() >= COMMON * len(X)}
        return replace(
            self,
            always=[name for name in self.always if name not in usual],
            companions={test: own for test, own in self.companions.items() if test not in usual},
        )

    def odd(self, is_blank: Mapping[str, NDArray[np.bool_]]) -> dict[str, NDArray[np.bool_]]:
        """For each predictor that can have an odd blank, the rows in which it does."""
        odd = {name: is_blank[name] for name in self.always}
        if self.companions:
            panels = self._panels
            recorded = ~np.array([is_blank[name] for name in panels.columns])
            parts = np.array_split(recorded, 1 + recorded.shape[1] // MAX_ROWS, axis=1)
            is_expected = np.hstack(
                [panels.to_numpy() @ part.astype(np.float32) > 0 for part in parts]
            )
            for name, rows in zip(self.companions, is_expected, strict=True):
                odd[name] = is_blank[name] & rows
        return odd

    @cached_property
    def _panels(self) -> pd.DataFrame:
        """A row for each test of a panel, with 1 under each of its companions."""
        rows = [dict.fromkeys(others, 1) for others in self.companions.values()]
        return pd.DataFrame(rows, list(self.companions), dtype=np.float32).fillna(0)
