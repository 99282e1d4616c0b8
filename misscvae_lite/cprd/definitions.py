"""The study file's sections on records: `conditions` and `predictors`."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from misscvae_lite.cprd.sections import Days, Range, Window
from misscvae_lite.data import formulas
from misscvae_lite.data.names import plain
from misscvae_lite.data.reading.yaml_file import Keyword, Names, Section

RESERVED = "patid pracid region index_date age sex ethnicity deprivation smoking duration event"
Summary = Literal["last", "mean", "sd", "min", "max", "count", "days_since"]


def spelling(name: str, known: Iterable[str]) -> str | None:
    """Return the one of `known` that `name` means, whatever its letter case or underscores."""
    return next((other for other in known if plain(other) == plain(name)), None)


class Condition(Section):
    """Records of codelists or of other conditions, or a test's results past a threshold."""

    of: Names = []
    below: float | None = None
    above: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    confirmed_after_days: Annotated[Days, Field(ge=0)] | None = None
    times: Annotated[int, Field(ge=1, le=10_000)] | None = None
    family_history: Annotated[Literal["also", "only"] | None, Keyword] = None
    hospital: Annotated[Literal["any", "primary"] | None, Keyword] = None

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if self.thresholds and (len(self.of) != 1 or self.family_history or self.hospital):
            raise ValueError(
                "a threshold needs one test under `of`, and no `family_history` or `hospital`."
            )
        lows = [limit for limit in (self.above, self.at_least) if limit is not None]
        highs = [limit for limit in (self.below, self.at_most) if limit is not None]
        if lows and highs and max(lows) > min(highs):
            raise ValueError(
                "no result can meet both thresholds. For either one, define two conditions and "
                "list both under a third one's `of`."
            )
        return self

    @property
    def thresholds(self) -> dict[str, float]:
        """The comparisons that a result must pass."""
        limits = {"<": self.below, ">": self.above, "<=": self.at_most, ">=": self.at_least}
        return {sign: limit for sign, limit in limits.items() if limit is not None}


class Measurement(Section):
    """A test's unit, its plausible range, and what to multiply other units by."""

    unit: str
    range: Range
    convert: dict[str, Annotated[float, Field(gt=0)]] = {}
    window_days: Window | None = None


class Treatment(Section):
    """On how many days a drug must be issued, and when."""

    at_least: int = Field(default=1, ge=1, le=10_000)
    window_days: Window | None = None


def _treatments(given: object) -> object:
    """Take a name, a mapping from names to their settings, or a list of either."""
    treatments: dict[object, object] = {}
    for item in given if isinstance(given, list) else [given]:
        for name, settings in item.items() if isinstance(item, dict) else [(str(item), None)]:
            if name in treatments:
                raise ValueError(f"'{name}' is given twice. Remove one.")
            treatments[name] = settings or {}
    return treatments


def _readable(formula: str) -> str:
    formulas.parse(formula)
    return formula


class Derived(Section):
    """A formula on other predictors, or a summary of one name's records over a window."""

    formula: Annotated[str, AfterValidator(_readable)] | None = None
    unit: str | None = None
    range: Range | None = None
    of: str | None = None
    summary: Annotated[Summary | None, Keyword] = None
    window_days: Window | None = None

    @model_validator(mode="before")
    @classmethod
    def _not_cut_at_a_comma(cls, given: object) -> object:
        if isinstance(given, dict) and any(")" in str(key) for key in given):
            raise ValueError("inside { }, a comma ends the formula. Put it in double quotes.")
        return given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        is_formula = self.formula and not (self.of or self.summary or self.window_days)
        is_summary = self.of and self.summary and not (self.formula or self.unit or self.range)
        if not (is_formula or is_summary):
            raise ValueError(
                "give `formula`, with `unit` and `range` if you like; or else `of` and `summary`, "
                "with `window_days` if you like."
            )
        return self

    @property
    def inputs(self) -> list[str]:
        """The names that it is made from."""
        return formulas.inputs(formulas.parse(self.formula)) if self.formula else [self.of or ""]


class Categories(Section):
    """A codelist with categories. Those that mean "unknown" are known by name, or are listed."""

    of: str
    unknown: Names | None = None


class Smoking(Categories):
    """The categories of smoking, with those that mean never and formerly."""

    never: Names | None = None
    former: str | None = None


_Named = BeforeValidator(lambda given: {"of": given} if isinstance(given, str | int) else given)


class Predictors(Section):
    """What is known when follow-up starts."""

    history: Names = []
    treatments: Annotated[dict[str, Treatment], BeforeValidator(_treatments)] = {}
    treatment_window_days: Window = (-90, 0)
    measurement_window_days: Window = (-365, 0)
    measurements: dict[str, Measurement] = Field(default={}, max_length=1000)
    derived: dict[str, Derived] = Field(default={}, max_length=1000)
    smoking: Annotated[Smoking | None, _Named] = None
    ethnicity: Annotated[Categories | None, _Named] = None
    baseline: Names = []
    leave_out: Names = []

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        taken = set(map(plain, RESERVED.split()))
        for name in self.names:
            if plain(name) in taken:
                raise ValueError(f"the cohort already has a column '{name}'. Rename or remove it.")
            taken.add(plain(name))
        return self

    @model_validator(mode="after")
    def _derived_from_what_exists(self) -> Self:
        names = list(self.derived)
        for place, (name, derived) in enumerate(self.derived.items()):
            if derived.formula:
                for late in filter(None, (spelling(n, names[place:]) for n in derived.inputs)):
                    raise ValueError(f"'{name}' uses '{late}', which must be defined above it.")
            elif not self.test(derived.inputs[0]) and (
                derived.summary != "count" or spelling(derived.inputs[0], names[:place])
            ):
                raise ValueError(
                    f"'{name}' is the {derived.summary} of '{derived.of}', which is not under "
                    "`measurements`. Name a test, with its unit and range there."
                )
        return self

    @property
    def names(self) -> list[str]:
        """The predictors that this section names."""
        return [*self.history, *self.treatments, *self.baseline, *self.measurements, *self.derived]

    @property
    def summaries(self) -> dict[str, Derived]:
        return {name: derived for name, derived in self.derived.items() if derived.summary}

    @property
    def days_since(self) -> list[str]:
        """The summaries that count the days since a test, and so grow as time passes."""
        return [name for name, derived in self.derived.items() if derived.summary == "days_since"]

    def test(self, name: str) -> str | None:
        """Return the measurement that `name` means, if any."""
        return spelling(name, self.measurements)

    def sources(self, name: str) -> list[str]:
        """Return what a predictor rests on, through any formulas, ending with the predictor."""
        found = {spelling(name, self.names) or plain(name)}
        for later, derived in reversed(self.derived.items()):
            if later in found and derived.formula:
                found |= {spelling(used, self.names) or plain(used) for used in derived.inputs}
        return sorted(found - set(self.names)) + [name for name in self.names if name in found]

    def window(self, name: str) -> tuple[int, int]:
        """Return the days from the index that a treatment, a test or a summary covers."""
        if name in self.treatments:
            return self.treatments[name].window_days or self.treatment_window_days
        if name in self.measurements:
            return self.measurements[name].window_days or self.measurement_window_days
        summary = self.derived[name]
        test = self.test(summary.inputs[0])
        return summary.window_days or (self.window(test) if test else self.measurement_window_days)

    @property
    def landmark(self) -> int:
        """Days from the index to the start of follow-up: the end of the last window in use."""
        windowed = [*self.treatments, *self.measurements, *self.summaries]
        return max([0, *(self.window(name)[1] for name in windowed)])
