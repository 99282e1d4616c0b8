"""Who gets a risk, as a table. The reasons are those that `Meaning.exclusions` itself gives."""

from dataclasses import replace
from typing import Any

import pandas as pd

from misscvae_lite.data.meaning import Meaning


def eligibility_table(meaning: Meaning) -> pd.DataFrame:
    """A row for each rule and column. Of several rules that someone breaks, the last is given."""
    no_rules = replace(meaning, eligible={}, without=[], requires=[], missing={})

    def reason(record: dict[str, Any], **rule: Any) -> str:
        return str(replace(no_rules, **rule).exclusions(pd.DataFrame([record]))[0])

    rows: list[dict[str, Any]] = []
    for name in meaning.requires:
        why = reason(dict.fromkeys(meaning.requires, 0), requires=meaning.requires)
        rows.append({"column": name, "rule": "requires", "from": meaning.at_least, "reason": why})
    for name in meaning.without:
        why = reason({name: 1}, without=[name])
        rows.append({"column": name, "rule": "without", "reason": why})
    for name, allowed in meaning.eligible.items():
        why = reason({name: None}, eligible={name: allowed})
        row = {"column": name, "rule": "label", "whom": meaning.whom(name), "reason": why}
        if isinstance(allowed[0], str):
            rows.append(row)
        else:
            rows.append(row | {"rule": "range", "from": allowed[0], "to": allowed[1]})
    return pd.DataFrame(rows, columns=["column", "rule", "from", "to", "whom", "reason"])
