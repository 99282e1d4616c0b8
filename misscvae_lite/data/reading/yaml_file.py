"""Read YAML settings, with errors that name the key and suggest the fix."""

import datetime
import re
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from misscvae_lite.data.names import plain, suggest
from misscvae_lite.data.reading.archives import Part
from misscvae_lite.data.reading.text import encoding_of

Model = TypeVar("Model", bound=BaseModel)


def _date(given: object) -> object:
    parts = re.fullmatch(r"(\d{4})[-/](\d\d?)[-/](\d\d?)", str(given))
    if not parts:
        raise ValueError(f"'{given}' is not a date. Write it year first, as 2005-01-31.")
    return datetime.date(*map(int, parts.groups()))


def _beside_study(path: Path, info: ValidationInfo) -> Path:
    folder = info.context["folder"] if info.context else Path.cwd()
    return folder / Path(str(path).replace("\\", "/")).expanduser()


Date = Annotated[datetime.date, BeforeValidator(_date)]
Location = Annotated[Path, AfterValidator(_beside_study)]
Names = Annotated[
    list[str], BeforeValidator(lambda v: [v] if isinstance(v, str | int | float) else v)
]
Keyword = BeforeValidator(lambda v: v.strip().lower() if isinstance(v, str) else v)
TimeUnit = Annotated[Literal["days", "weeks", "months", "years"] | None, Keyword]


class Section(BaseModel):
    """A group of settings. An unknown key is refused, and an empty one takes its default."""

    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        names = [field.alias or name for name, field in cls.model_fields.items()]
        known, settings = {plain(name): name for name in names}, {}
        for key, value in given.items():
            if plain(key) not in known:
                raise ValueError(f"'{key}' is not a key here. {suggest(key, names)}")
            if value is not None:
                settings[known[plain(key)]] = value
        return settings


def validate(model: type[Model], settings: object, file: Path, *within: str) -> Model:
    """Check `settings`, which stand under the keys `within` of `file`, against `model`."""
    try:
        return model.model_validate(settings, context={"folder": Path(file).absolute().parent})
    except ValidationError as error:
        faults = []
        for fault in error.errors()[:10]:
            keys = [f"item {key + 1}" if isinstance(key, int) else key for key in fault["loc"]]
            where = ".".join([*within, *keys])
            faults.append(f"{file}: {where}{': ' if where else ''}{_explain(fault)}")
        raise ValueError("\n".join(faults)) from None


def _explain(fault: Mapping[str, Any]) -> str:
    kind, given = fault["type"], reprlib.repr(fault["input"])
    if kind == "value_error":
        return str(fault["ctx"]["error"])
    if kind == "missing":
        return "is missing. Add it."
    if kind == "literal_error" and (choices := re.findall("'(.*?)'", fault["ctx"]["expected"])):
        return f"{given} is not allowed. {suggest(given.strip(chr(39)), choices)}"
    if kind in ("list_type", "tuple_type"):
        return f"{given} should be a list. Put it in square brackets, with commas between items."
    if kind in ("model_type", "dict_type"):
        return f"{given} should be a group of 'key: value' lines, indented under it."
    return f"{fault['msg'].replace('Input should', 'should')}, but is {given}."


class _Loader(yaml.SafeLoader):
    """YAML without its silent surprises: repeated keys, and 020024 read in base 8."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if (name := plain(key.value) if isinstance(key.value, str) else id(key)) in seen:
                raise yaml.MarkedYAMLError(None, None, f"'{name}' is given twice", key.start_mark)
            seen.add(name)
        return super().construct_mapping(node, deep)

    def construct_integer(self, node: yaml.ScalarNode) -> int | str:
        return int(node.value) if re.fullmatch(r"[+-]?(0|[1-9]\d*)", node.value) else node.value


_Loader.add_constructor("tag:yaml.org,2002:int", _Loader.construct_integer)
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_yaml(path: Path) -> Any:
    """Return what a YAML file of up to 1 MB holds. Dates stay text, for a `Section` to check."""
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}. Check its name and folder.")
    content = Part(path).read(max_bytes=10**6)
    text = content.decode(encoding_of(content, path)).replace("\u00a0", " ")
    try:
        return yaml.load(text, _Loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: "
            f"{getattr(error, 'problem', error)}. Indent with spaces, close every bracket, give "
            "each key once, and put text with symbols or backslashes in single quotes."
        ) from None
