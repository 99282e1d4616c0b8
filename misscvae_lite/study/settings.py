"""The `analysis:` section of a study file, checked as far as it can be without the cohort."""

import math
import re
from typing import Annotated, Any, get_type_hints

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    field_validator,
)

from misscvae_lite.baselines import METHODS
from misscvae_lite.cprd.study import Declared, RiskColumn
from misscvae_lite.data.names import plain, suggest
from misscvae_lite.data.outcomes import DAYS
from misscvae_lite.data.reading.yaml_file import Names, Section, TimeUnit
from misscvae_lite.model.latent import model_classes
from misscvae_lite.model.migrations import one_class_per_model

JUDGED, COMPARATOR = "misscvae", "spline_cox"


def rounding_base(threshold: int) -> int:
    """What a release's counts are rounded to."""
    return 10 if threshold >= 5 else 5 if threshold else 1


def smallest_shown(threshold: int) -> int:
    """The smallest count that is not under a threshold, even when it is rounded."""
    base = rounding_base(threshold)
    return max(threshold, math.ceil(threshold / base) * base - base // 2)


def read_time(text: str) -> tuple[float, str | None]:
    """Split "5 years" into its amount and unit. A bare number has no unit."""
    match = re.fullmatch(r"(\d*\.?\d+)\s*([a-z]*)", text.strip().lower())
    if match and float(match[1]) > 0:
        units = [unit for unit in DAYS if unit.startswith(match[2])] if match[2] else [None]
        if units:
            return float(match[1]), units[0]
    raise ValueError(
        f"{text!r} is not a length of time. Write it as 5 years or 90 days, and several as "
        "[1 year, 2.5 years]."
    )


def _readable(text: str) -> str:
    read_time(text)
    return text


Time = Annotated[str, AfterValidator(_readable)]
_SWITCH = BeforeValidator(lambda given: None if given is False else {} if given is True else given)
_LIST = BeforeValidator(lambda given: [given] if isinstance(given, str | int | float) else given)


class Unseen(Section):
    """Withhold people who have `observed` of these `tests`. What is left out is chosen."""

    tests: Names = []
    observed: Annotated[list[Annotated[int, Field(ge=0)]], _LIST] = []


class Shift(Section):
    """Train in some regions and test in others."""

    train: Names = Field(default=["London"], min_length=1)
    test: Names = Field(default=["North East"], min_length=1)


class Temporal(Section):
    """Train on those who entered before `test_from`, a year or a date, and test on the rest."""

    test_from: str | None = None

    @field_validator("test_from")
    @classmethod
    def _year_or_date(cls, given: str) -> str:
        if not re.fullmatch(r"\d{4}([-/]\d\d?[-/]\d\d?)?", given):
            raise ValueError(f"'{given}' is not a year or a date. Write 2012 or 2012-04-01.")
        return given


class ExistingRisk(RiskColumn):
    """A column of risks, whose horizon is a length of time."""

    horizon: Time


class SavedModel(Section):
    """What `misscvae validate` cannot tell from a saved model alone."""

    time_unit: TimeUnit = None
    same_outcome: bool = False


class Analysis(Declared):
    """What to compare, when to judge it, and what may leave."""

    methods: Names = []
    existing_risks: dict[str, ExistingRisk] = {}
    horizons: Annotated[list[Time], _LIST] = Field([], max_length=6)
    folds: int = Field(5, ge=2, le=20)
    keep_practices_together: bool = False
    cross_validate_in: Names = []
    unseen: Annotated[Unseen | None, _SWITCH] = None
    shift: Annotated[Shift | None, _SWITCH] = None
    leave_out_regions: bool = False
    temporal: Annotated[Temporal | None, _SWITCH] = None
    later: Annotated[list[Time], _LIST] = Field([], max_length=6)
    at_most: int | None = Field(None, ge=1)
    always_keep: Names = []
    stability_refits: int = Field(10, ge=0, le=1000)
    decision_thresholds: list[Annotated[float, Field(gt=0, lt=1)]] = Field([], max_length=100)
    small_cell_threshold: int = Field(5, ge=0)
    model: dict[str, Any] = {}
    saved_model: SavedModel = SavedModel()
    trust: Names = []
    unknown_if_blank: Names = []
    seed: int = Field(0, ge=0, lt=2**31)
    print_labels: Names = []

    @property
    def fewest(self) -> int:
        """The fewest people with the outcome, and without it, behind an estimate."""
        return 2 * (self.small_cell_threshold or 5)

    @field_validator("small_cell_threshold")
    @classmethod
    def _protects_or_not(cls, threshold: int) -> int:
        if threshold in (1, 2):
            raise ValueError("must be at least 3 to protect anyone. For public data, write 0.")
        return threshold

    @field_validator("methods")
    @classmethod
    def _known_methods(cls, names: list[str]) -> list[str]:
        known = {plain(name): name for name in METHODS}
        for name in names:
            if plain(name) not in known:
                fix = "Put the list in square brackets." if "," in name else suggest(name, METHODS)
                raise ValueError(f"there is no method '{name}'. {fix}")
        return [known[plain(name)] for name in names]

    @field_validator("existing_risks")
    @classmethod
    def _own_names(cls, risks: dict[str, ExistingRisk]) -> dict[str, ExistingRisk]:
        for name in risks:
            if re.sub("(adapted|weighted)$", "", plain(name)) in map(plain, METHODS):
                raise ValueError(f"'{name}' is the name of a method. Give these risks another.")
        return risks

    @field_validator("model")
    @classmethod
    def _model_arguments(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Give each value the type that its class declares, since YAML reads 1e-3 as text."""
        classes = {str(cls.kind): cls for cls in model_classes()}
        given = dict(given)
        if "kind" in given:
            kind = given.pop("kind")
        elif given.keys() & {"encoder", "survival_weight", "kl_weight"}:  # written before 0.3
            kind, given = one_class_per_model(given)
        else:
            kind = JUDGED
        if kind not in list(classes):
            raise ValueError(f"there is no kind '{kind}'. {suggest(kind, classes)}")
        types = get_type_hints(classes[kind].__init__)
        names = sorted(set(types) - {"random_state", "verbose", "return"})
        config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
        arguments = {"kind": kind} if kind != JUDGED else {}
        for name, value in given.items():
            if name not in names:
                raise ValueError(
                    f"{classes[kind].__name__} has no argument '{name}'. {suggest(name, names)}"
                )
            try:
                arguments[name] = TypeAdapter(types[name], config=config).validate_python(value)
            except ValidationError as error:
                expected = error.errors()[0]["msg"]
                raise ValueError(f"{name} cannot be {value!r}. {expected}.") from None
        return arguments
