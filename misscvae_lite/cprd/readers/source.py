"""What a study asks of a reader, and what every reader gives back."""

import datetime
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

CONSULTATIONS = "consultations"  # in an extract, this name needs no codelist
POSSIBLE_DATES = {
    "Impossible dates of birth, registration or death": """(joined < earliest_birth
        OR death < joined OR "left" < joined OR death < earliest_birth) IS NOT TRUE"""
}


@dataclass(frozen=True)
class Request:
    """What to read.

    Attributes:
        file: The study file, for messages.
        names: The conditions, drugs and tests. The database knows each by its place here.
        keys: For each name, the key of the study file that uses it.
        tests, categories: The names whose records carry a result, or a category.
        outcomes: The names that are outcomes or competing events.
        baseline: Further columns of a patient table.
        weight: Its column of sampling weights.
        needs: What else the study relies on: any of region, practice, sex, start, birth, index
            (supplied by the files), death, calendar, end (the files alone end follow-up),
            position (of hospital diagnoses), relatives (their diagnoses) and only_relatives (with
            no codes of the patient's own). A reader stops on a need that it cannot meet.
    """

    file: Path
    names: list[str]
    keys: dict[str, str] = field(default_factory=dict)
    tests: Collection[str] = ()
    categories: Collection[str] = ()
    outcomes: Collection[str] = ()
    baseline: Collection[str] = ()
    weight: str | None = None
    needs: Collection[str] = ()


@dataclass(frozen=True, eq=False)
class Source:
    """What the cohort rules must know besides the tables of `database`, whatever the format.

    Attributes:
        columns: Which of pracid, region, sex, ethnicity, deprivation and smoking are filled.
        steps: The exclusions for quality: a description, and the SQL condition to stay.
        registered_days: The usual wait between registration and entry.
        start, end: The first and last day that every linkage covers.
        first_dates: The names of which only each patient's first date is known.
        calendar: False where dates stand for numbers of days, or are shifted.
        baseline: Further predictors, and any sampling weights, indexed by patid.
        synthetic: Whether the files are the made-up extract.
        notes: What a reader of the results should know.
    """

    columns: list[str]
    steps: dict[str, str]
    registered_days: int = 0
    start: datetime.date | None = None
    end: datetime.date | None = None
    first_dates: Collection[str] = ()
    calendar: bool = True
    baseline: pd.DataFrame = field(default_factory=pd.DataFrame)
    synthetic: bool = False
    notes: list[str] = field(default_factory=list)
