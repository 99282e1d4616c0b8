"""Read the one data frame that R saved, with what the classes of its columns declare.

rdata parses the file, and nothing in it is run. Each function below turns the values and the
attributes of one R class into a column.
"""

import warnings
from collections import ChainMap
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd

from misscvae_lite.data.reading.formats import Declared, dates_from
from misscvae_lite.data.reading.text import encoding_of

Attributes = Mapping[str, Any]
# Where R ran in one of these, or the file names none, text keeps the bytes that were read in.
_ANY_BYTES = (None, "UTF-8", "ASCII", "US-ASCII", "ANSI_X3.4-1968")
_SECONDS = {"secs": 1, "mins": 60, "hours": 3600, "days": 86_400, "weeks": 604_800}


def _floats(values: Any) -> np.ndarray:
    return np.ma.filled(np.ma.asarray(values).astype(float), np.nan)


def _date(values: Any, about: Attributes) -> np.ndarray:
    return dates_from(_floats(values), "D", "1970-01-01")


def _moment(values: Any, about: Attributes) -> list[datetime | None]:
    """The time in its own zone or, like R, in this computer's where it names none."""
    name = str(about.get("tzone", [""])[0])
    seconds, zone = _floats(values), ZoneInfo(name) if name else None
    moments = pd.to_datetime(seconds.clip(-8e9, 9e9), unit="s", utc=True).round("s")
    return [
        moment.to_pydatetime().astimezone(zone).replace(tzinfo=None) if known else None
        for moment, known in zip(moments, np.isfinite(seconds), strict=True)
    ]


def _span(values: Any, about: Attributes) -> pd.TimedeltaIndex:
    return pd.to_timedelta(_floats(values) * _SECONDS[str(about["units"][0])], unit="s")


def _integer64(values: Any, about: Attributes) -> pd.arrays.IntegerArray:
    """The bits of each double are those of a whole number, and the lowest of all is NA."""
    whole = np.array(values, dtype=np.float64).view(np.int64)
    return pd.arrays.IntegerArray(whole, whole == np.iinfo(np.int64).min)


def _factor(values: Any, about: Attributes) -> pd.Categorical:
    levels = pd.Series(list(about["levels"]), range(1, len(about["levels"]) + 1), object)
    return pd.Categorical(pd.Series(_floats(values)).map(levels), levels.dropna().unique())


def _labelled(values: Any, about: Attributes) -> pd.Series:
    """haven's copy of a Stata, SAS or SPSS column, with its value labels and missing codes."""
    for name in about["class"]:  # Hmisc puts `labelled` before a column's own class
        if _CLASSES.get(name, _labelled) is not _labelled:
            return _column(_CLASSES[name](values, about))
    column = _column(values)
    missing = column.isin(np.asarray(about.get("na_values", [])))
    if "na_range" in about:
        missing |= column.between(*about["na_range"])
    column = column.mask(missing)
    if hasattr(about.get("labels"), "to_series"):  # a vector of codes, named by their labels
        column.attrs["labels"] = {code: name for name, code in about["labels"].to_series().items()}
    return column


def _column(values: Any) -> pd.Series:
    """A column of any class. A list, or a matrix of several columns, stays as objects."""
    if isinstance(values, pd.Series):
        return values
    if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray | list):
        return pd.Series(values)
    if isinstance(values, Mapping | pd.DataFrame) or np.size(values) != len(values):
        return pd.Series([[]], dtype=object)
    if np.ma.is_masked(values):
        return pd.Series(_floats(values).ravel())
    return pd.Series(np.asarray(values).ravel())


def _data_frame(columns: Mapping[str, Any], about: Attributes) -> pd.DataFrame:
    read = {str(name): _column(values) for name, values in columns.items()}
    frame = pd.DataFrame(read)
    frame.attrs["labels"] = {name: c.attrs["labels"] for name, c in read.items() if c.attrs}
    return frame


_CLASSES: dict[str | bytes, Any] = {
    "data.frame": _data_frame,
    "factor": _factor,
    "Date": _date,
    "POSIXct": _moment,
    "difftime": _span,
    "integer64": _integer64,
    "haven_labelled": _labelled,
    "labelled": _labelled,
}


def _unmarked(saved: Any) -> Iterator[bytes]:
    """The strings of a parsed file that do not say which encoding they are in."""
    from rdata.parser import CharFlags, RObject

    waiting = [saved]
    while waiting:
        item = waiting.pop()
        if isinstance(item, list | tuple):
            waiting += item
        elif isinstance(item, RObject) and not isinstance(item.value, bytes):
            waiting += [item.value, item.attributes, item.tag]
        elif isinstance(item, RObject) and not item.info.gp & (CharFlags.UTF8 | CharFlags.LATIN1):
            yield item.value


def _titles(saved: Any, encoding: str) -> dict[str, str]:
    """The `label` of each column of the data frame in a parsed file.

    haven gives one to columns of no class, whose attributes rdata does not convert.
    """
    from rdata.conversion import SimpleConverter, convert_attrs
    from rdata.parser import RObjectType

    convert = SimpleConverter({}, default_encoding=encoding).convert
    if saved.info.type == RObjectType.LIST:  # an .RData file: one object, and then the rest
        return _titles(saved.value[0], encoding) | _titles(saved.value[1], encoding)
    if saved.info.type != RObjectType.VEC:
        return {}
    about = convert_attrs(saved, convert)
    if "data.frame" not in about.get("class", []):
        return dict(ChainMap(*(_titles(item, encoding) for item in saved.value)))
    labels = [convert_attrs(column, convert).get("label", []) for column in saved.value]
    return {
        str(name): str(label[0])
        for name, label in zip(about["names"], labels, strict=True)
        if len(label) == 1 and isinstance(label[0], str)
    }


def read_r(content: bytes, path: Path) -> Declared:
    """Return the file's one data frame, with its labels."""
    import rdata

    try:
        with warnings.catch_warnings(action="ignore"):  # of classes that add nothing, as a tibble
            parsed = rdata.parser.parse_data(content)
            if (encoding := parsed.extra.encoding) in _ANY_BYTES:
                encoding = encoding_of(b"\n".join(dict.fromkeys(_unmarked(parsed.object))), path)
            saved = rdata.conversion.convert(parsed, _CLASSES, default_encoding=encoding)
            titles = _titles(parsed.object, str(encoding))
    except Exception as error:  # the parser raises whatever a damaged file leads it to
        raise ValueError(f"{path} cannot be read ({error}). Export it with write.csv.") from error
    objects = saved.values() if isinstance(saved, dict) else [saved]
    frames = [item for item in objects if isinstance(item, pd.DataFrame)]
    if len(frames) != 1:
        raise ValueError(f"{path} holds {len(frames)} data frames. Save one alone, with saveRDS.")
    return Declared(frames[0], frames[0].attrs.pop("labels"), titles)
