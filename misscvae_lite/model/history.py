"""The record of what has been done to a model since it was fitted."""

from dataclasses import dataclass
from typing import Any, Literal, Self

from misscvae_lite.data.profile import Profile

Action = Literal["adapted", "recalibrated", "updated"]


@dataclass(frozen=True)
class Change:
    """One change. `profile` describes the people whom it was made on, where they are known."""

    action: Action
    profile: Profile | None = None

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        return cls(saved["action"], saved["profile"] and Profile.from_dict(saved["profile"]))

    @property
    def used_outcomes(self) -> bool:
        return self.action != "adapted"

    def __str__(self) -> str:
        people = self.profile and self.profile.people
        return f"{self.action} on about {people:,} people" if people else self.action


@dataclass(frozen=True)
class Adaptation:
    """What `adapt` did with how many records. `reason` is a sentence without counts.

    `misfit` is the evidence against adapting, where it was weighed: what the log-likelihood per
    test result gains if each test may also shift its level. Above `MAX_MISFIT` it is unsafe.
    """

    adapted: bool
    reason: str
    n_records: int
    misfit: float | None = None
