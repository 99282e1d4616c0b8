"""The study file's sections on people: `cohort`, `outcome` and `joined`."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from misscvae_lite.data.names import plain
from misscvae_lite.data.reading.yaml_file import Date, Location, Names, Section

DEATH = "death"
LIFETIME = 50_000  # days


def _two(given: object) -> object:
    if not isinstance(given, list | tuple) or len(given) != 2:
        raise ValueError("should be two values in square brackets, as [first, last].")
    return given


def _rising(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    if pair[0] > pair[1]:
        raise ValueError(f"runs backwards. Write [{pair[1]}, {pair[0]}].")
    return pair


Days = Annotated[int, Field(ge=-LIFETIME, le=LIFETIME)]
Window = Annotated[tuple[Days, Days], BeforeValidator(_two), AfterValidator(_rising)]
Range = Annotated[tuple[float, float], BeforeValidator(_two), AfterValidator(_rising)]
Period = Annotated[tuple[Date, Date], BeforeValidator(_two), AfterValidator(_rising)]


class Index(Section):
    """The day of prediction. `random` holds the seed of a random day."""

    at: Literal["entry", "eligible", "supplied"] | None = None
    date: Date | None = None
    first_diagnosis: Names = []
    random: Annotated[int, Field(ge=0, strict=True)] | None = None

    @model_validator(mode="after")
    def _one(self) -> Self:
        if sum(value not in (None, []) for _, value in self) != 1:
            raise ValueError(
                "give one of: entry, eligible, supplied, a date, {first_diagnosis: NAME}, "
                "{random: SEED}."
            )
        return self


def _index(given: object) -> object:
    if isinstance(given, dict):
        return given
    if str(given)[:1].isdigit():
        return {"date": given}
    if plain(given) == "random":
        return {"random": 0}
    return {"at": plain(given)} if plain(given) in ("entry", "eligible", "supplied") else {}


class Required(Section):
    """Conditions of which a patient must have some by the index."""

    of: Names
    at_least: int = Field(default=1, ge=1)

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.at_least > len(set(self.of)):
            raise ValueError("`at_least` is more than the conditions in `of`. Lower it.")
        return self


class Selection(Section):
    """Who is in the cohort."""

    study_period: Period | None = None
    registered_days: Annotated[Days, Field(ge=0)] | None = None
    index: Annotated[Index, BeforeValidator(_index)] | None = None
    age: Range | None = None
    sex: Names = []
    regions: Names = []
    exclude_practices: Names = []
    exclude_history: Names = []
    require_history: Required | None = None

    @model_validator(mode="after")
    def _index_in_period(self) -> Self:
        if self.index and self.index.random is not None and not self.study_period:
            raise ValueError("a random index is drawn from `study_period`. Add one.")
        return self


def _without_death(names: list[str]) -> list[str]:
    return [name for name in names if plain(name) != DEATH]


def _death_spelt_so(names: list[str]) -> list[str]:
    if "deaths" in map(plain, names):
        raise ValueError("'deaths' is not known. Did you mean 'death'?")
    return list(dict.fromkeys(DEATH if plain(name) == DEATH else name for name in names))


class Outcome(Section):
    """What ends follow-up. Death competes, unless it is the outcome or is said to censor."""

    first_of: Annotated[Names, Field(min_length=1)]
    competing: Annotated[Names, AfterValidator(_death_spelt_so)] = []
    censor_at: Annotated[Names, AfterValidator(_death_spelt_so)] = []
    recurrences: bool = False

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if self.includes_death and DEATH in self.competing:
            raise ValueError("death is the outcome, so it cannot compete. Remove `competing`.")
        if "none" in map(plain, self.competing) and len(self.competing) > 1:
            raise ValueError("`competing: none` stands alone. To censor at death, use `censor_at`.")
        named = [*set(map(plain, self.first_of)), *map(plain, self.competing + self.censor_at)]
        for name in [*self.competing, *self.censor_at]:
            if named.count(plain(name)) > 1:
                raise ValueError(f"'{name}' ends follow-up in two ways. Keep one.")
        return self

    @property
    def includes_death(self) -> bool:
        return DEATH in map(plain, self.first_of)

    @property
    def diagnoses(self) -> list[str]:
        """The conditions that are the outcome."""
        return _without_death(self.first_of)

    @property
    def rivals(self) -> list[str]:
        """The conditions that compete with it."""
        return [name for name in _without_death(self.competing) if plain(name) != "none"]

    @property
    def censors(self) -> list[str]:
        """The conditions and treatments that censor."""
        return _without_death(self.censor_at)

    @property
    def endings(self) -> list[str]:
        """The conditions and treatments that end follow-up in any way."""
        return [*self.diagnoses, *self.rivals, *self.censors]

    @property
    def causes(self) -> list[str]:
        """The names of the events coded 1, 2, and so on."""
        outcome = " or ".join(self.first_of)
        if "none" in map(plain, self.competing):
            return [outcome]
        if self.includes_death or DEATH in [*self.competing, *self.censor_at]:
            return [outcome, *self.competing]
        return [outcome, *self.competing, DEATH]

    @property
    def death_code(self) -> int:
        """The event code of a death, which is 0 if death censors."""
        if self.includes_death:
            return 1
        return self.causes.index(DEATH) + 1 if DEATH in self.causes else 0


class Joined(Section):
    """A user's own table, with one row per patient: further predictors, or index dates."""

    file: Location
    id: str | None = None
    columns: Names = []
    categorical: Names = []
    missing: Names = []
    index: str | None = None

    @model_validator(mode="after")
    def _used(self) -> Self:
        if not self.wanted and not self.index:
            raise ValueError("name the `columns` to join, or the column that holds the `index`.")
        return self

    @property
    def wanted(self) -> list[str]:
        """The columns that join the cohort."""
        listed = set(map(plain, self.columns))
        return [*self.columns, *(name for name in self.categorical if plain(name) not in listed)]
