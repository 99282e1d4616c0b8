"""The gate that every output passes: it may hold no id, and no label that names someone."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from misscvae_lite.cprd import Cohort
from misscvae_lite.data.labels import spelled
from misscvae_lite.data.names import plain, readable
from misscvae_lite.keys import PACKAGE
from misscvae_lite.report.disclosure import Rules
from misscvae_lite.study.proposals import may_name_someone

_WORD = re.compile(r"\d+\.\d+|\w+")  # 0.000012 does not name patient 000012


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


def _could_be_an_id(text: str) -> bool:
    """A short number, or a plain word, may be an id and still turn up in honest text."""
    return bool(re.search(r"\d", text)) and len(text) >= 4 + 2 * text.isdigit()


@cache
def _own_words() -> set[str]:
    """Every word that this package could put in a report."""
    files = [*PACKAGE.rglob("*.py"), *(PACKAGE / "report" / "pages").iterdir()]
    return _words(" ".join(path.read_text(encoding="utf-8") for path in files))


class Gate:
    """Knows a cohort's ids and the labels that may not be printed.

    A label made of the report's own words, such as None or Long, or of those in the study file's
    `settings`, may turn up in honest text. It is refused only where it stands with its fellows.
    """

    def __init__(self, cohort: Cohort, rules: Rules, settings: str) -> None:
        table = cohort.table
        self.ids = table[cohort.id].astype("string[pyarrow]")
        roles = [cohort.id, "duration", "event", *filter(None, [cohort.weight])]
        described = table[:0].drop(columns=roles)
        columns = {name: table[name] for name in described.select_dtypes(exclude="datetime")}
        self.levels: dict[str, set[str]] = {}  # of each column whose labels may not be printed
        public = {*map(readable, [*table.columns, *cohort.causes]), *cohort.flow["step"]}
        for name, values in columns.items():
            if not rules.is_measured(values):
                found = set(map(spelled, values.dropna().unique()))
                names = {cohort.known.level(str(name), level) for level in found}
                if rules.may_print(values):
                    public |= found | names
                else:
                    self.levels[str(name)] = found | names
        self.levels = {name: labels - public for name, labels in self.levels.items()}
        ordinary = _own_words() | _words(" ".join([settings, *public]))
        self.codes, self.names = dict[str, str](), dict[str, str]()
        for name, labels in self.levels.items():
            for label in labels:
                if re.fullmatch(r"[-\d.]+", label):
                    self.codes[label] = name
                elif len(label) > 2 and _words(label) - ordinary:
                    self.names[" ".join(_WORD.findall(label))] = name

    def check(self, record: dict[str, Any]) -> None:
        """Refuse an output, given as its record, that must not leave."""
        shown = ["name", "title", "caption", "section", "alt", "texts", "columns", "rows"]
        texts = set(_texts([record.get(key) for key in shown]))
        pieces = {piece for text in texts for piece in (text, *text.split(), *_WORD.findall(text))}
        if self.ids.isin(list(filter(_could_be_an_id, pieces))).any():
            raise ValueError(
                "This output holds a patient's id, so it cannot be released. If a column of the "
                "cohort holds ids, list it under data.drop."
            )
        for found in map(_WORD.findall, texts):
            phrases = (" ".join(found[i : i + n]) for i in range(len(found)) for n in range(1, 9))
            for phrase in filter(self.names.get, phrases):
                raise _refusal(self.names[phrase])
        for text in _texts([record.get(key) for key in ("title", "caption", "alt")]):
            for word, code in pairwise(["", *_WORD.findall(text)]):
                if code in self.codes and may_name_someone(word):
                    raise _refusal(self.codes[code])
        columns = zip(record.get("columns", []), record.get("numeric", []), strict=True)
        for place, (heading, numeric) in enumerate(columns):
            labels = [heading] if numeric else [row[place] for row in record["rows"]]
            self._check_breakdown({str(label) for label in labels})
            for label in map(str, labels):
                self._check_code(label.removesuffix(".0"), heading)
        self._check_breakdown(set(record.get("columns", [])[2:]) - {"All"})
        for part in record.get("parts", []):
            self.check(part)

    def _check_breakdown(self, labels: set[str]) -> None:
        """Refuse rows or columns that are mostly one column's labels, however ordinary each is."""
        for name, levels in self.levels.items():
            shared = labels & levels - self.codes.keys()
            if len(shared) > max(1, len(labels) / 2):
                raise _refusal(name)

    def _check_code(self, label: str, heading: str) -> None:
        """A short number is a code only under a heading that says so. A long one is anywhere."""
        for code in filter(self.codes.get, _WORD.findall(label)):
            headed = may_name_someone(heading) or plain(heading) == plain(self.codes[code])
            whole = label == code or may_name_someone(label)
            digits = len(code) * code.isdigit()  # a decimal may be any statistic
            if digits >= 5 or (whole and (headed or digits >= 3 or label != code)):
                raise _refusal(self.codes[code])


def _refusal(name: str) -> ValueError:
    return ValueError(
        f"This output holds labels of the column '{name}', which may name people or places. Group "
        f"by study.rules.categories(cohort[{name!r}]), or, if they may leave, list the column "
        "under analysis.print_labels."
    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item)
