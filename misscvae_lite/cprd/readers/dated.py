"""Read a patient table with dated records, such as DExtER's output."""

import re
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import pandas as pd

from misscvae_lite.cprd.database import insert
from misscvae_lite.cprd.readers.dated_records import RecordFile, read_records
from misscvae_lite.cprd.readers.linkage import IMD, fifths, groups_of_deprivation
from misscvae_lite.cprd.readers.loading import RESULT, loading, next_row
from misscvae_lite.cprd.readers.opening import Opened, read_tables
from misscvae_lite.cprd.readers.record_labels import Labels
from misscvae_lite.cprd.readers.scan import Scan, Scanner
from misscvae_lite.cprd.readers.source import POSSIBLE_DATES, Request, Source
from misscvae_lite.cprd.readers.spellings import LABELS, by_spelling, end_dates, ids, tidy
from misscvae_lite.data.labels import to_labels
from misscvae_lite.data.names import find_column, plain
from misscvae_lite.data.reading import values
from misscvae_lite.data.reading.contents import refuse_totals
from misscvae_lite.data.reading.yaml_file import Keyword, Location, Names, Section

DEXTER = {
    "id": "PRACTICE_PATIENT_ID",
    "practice": "PRACTICE_ID",
    "region": "HEALTH_AUTH",
    "sex": "SEX",
    "birth": "YEAR_OF_BIRTH",
    "start": "START_DATE",
    "end": "END_DATE",
    "last_collection": "COLLECTION_DATE",
    "index": "INDEX_DATE",
    "death": "DEATH_DATE",
    "ethnicity": "ETHNICITY",
    "deprivation": "IMD",
}
DATES = {
    "start": "joined",
    "end": "left",
    "last_collection": "last_collection",
    "index": "given_index",
    "death": "death",
}
# Other names for each column, in letters and digits, without "date", "date of" or "patient".
NEAR_NAMES = {
    "practice": r"(gp|e|cprd)?prac(tice)?(id|code)?",
    "region": r"(prac(tice)?)?region(id|code|name)?|healthauth(ority)?",
    "sex": r"(sex|gender)(code|atbirth)?",
    "start": r"(reg(istration)?|followup|obs)?start|reg(istration|istered)?|entry|crd|joined",
    "last_collection": r"(prac(tice)?)?(lcd|(last)?(data)?collect(ion|ed))|dataend|endofdata",
    "index": r"index(day)?",
    "death": r"(ons|cprd)?(death(day)?|dod)|cprdd",
    "died": r"(is|has)?(died|dead|deceased)|death(flag|status)|vitalstatus",
    "ethnicity": r"ethnic(ity|group)|eth5|eth16",
    "deprivation": rf"(imd|deprivation)(\d*|quintile|decile|fifth|score|rank)|{IMD}",
    "smoking": r"smok(ing|er)(status)?",
}
SEXES = {"m": "male", "f": "female", "i": "indeterminate"}
CONDITION = re.compile(r"^BD_MEDI:(.+?)(?::\d+)?$", re.I)
YEAR = r"^(\d{4})(\.0)?$"
DAY_ZERO = pd.Timestamp("2000-01-01")  # stands for day 0 where dates are numbers of days


class PatientColumns(Section):
    """The patient table's names for what the cohort rules need. `none` says that it has none."""

    id: str | None = None
    practice: str | None = None
    region: str | None = None
    sex: str | None = None
    birth: str | None = None
    age: str | None = None
    start: str | None = None
    end: str | None = None
    last_collection: str | None = None
    index: str | None = None
    death: str | None = None
    died: str | None = None
    ethnicity: str | None = None
    deprivation: str | None = None
    smoking: str | None = None


class Dated(Section):
    """A patient table with dated records. `dexter` is the same, with DExtER's column names."""

    format: Annotated[Literal["dated", "dexter"], Keyword]
    path: Location
    columns: PatientColumns = PatientColumns()
    records: list[RecordFile] = []
    names: dict[str, Names] = {}
    dates: Annotated[Literal["day_first", "month_first", "days"] | None, Keyword] = None
    shifted_dates: bool = False
    weight: str | None = None

    def locations(self) -> list[Path]:
        """Return every file or pattern named."""
        return [self.path, *(records.file for records in self.records)]

    def read(self, request: Request, scanner: Scanner) -> Source:
        db, labels = scanner.db, Labels(request, self.names)
        table = _read_patient_table(self, request, scanner, labels)
        patients = table.patients.sort_values("patid").assign(person=range(len(table.patients)))
        insert(db, "patients", patients)
        for key, dates in table.first_dates:
            insert(db, "records", dates.to_frame("date").join(patients["person"]).assign(key=key))
        from_columns = next_row(scanner)
        with loading(scanner):
            for layout in self.records:
                read_records(
                    scanner,
                    layout,
                    table.roles["id"],
                    labels,
                    self.to_dates,
                    self.format == "dexter",
                )
        notes = labels.settle(db)
        only_columns = db.sql(f"""SELECT list FROM records JOIN codes USING (key)
            GROUP BY list HAVING max(records.rowid) < {from_columns}""")
        places = only_columns.df()["list"] if table.first_dates else []
        roles, baseline = table.roles, table.baseline
        groups = [c for c in ("pracid", "region", "sex") if patients.filter([c]).count().sum()]
        return Source(
            columns=groups + [c for c in ("ethnicity", "deprivation", "smoking") if c in roles],
            steps=POSSIBLE_DATES,
            first_dates=[request.names[place] for place in places],
            calendar=self.dates != "days" and not self.shifted_dates,
            baseline=baseline.loc[patients.index].set_index(patients["patid"].astype(object)),
            notes=notes,
        )

    def to_dates(self, column: pd.Series, path: Path) -> pd.Series:
        """Read a column of dates, or of numbers of days."""
        if self.dates != "days":
            return values.to_dates(column, path, self.dates)
        days = values.to_numbers(column, path, required=True)
        odd = (days.abs() > 50_000) | (days % 1 > 0)
        values.refuse(column, odd, path, "is not a whole number of days within a lifetime.")
        return DAY_ZERO + pd.to_timedelta(days, unit="D")


class PatientTable(NamedTuple):
    """What the patient table gives, indexed by line.

    Attributes:
        patients: The columns of the database's `patients`.
        roles: Each role's heading.
        first_dates: The key and the dates of each column that holds a condition.
        baseline: Further predictors, and any sampling weights.
    """

    patients: pd.DataFrame
    roles: dict[str, str]
    first_dates: list[tuple[int, pd.Series]]
    baseline: pd.DataFrame


def _read_patient_table(
    data: Dated, request: Request, scanner: Scanner, labels: Labels
) -> PatientTable:
    given = data.columns.model_dump(exclude_none=True)
    usual = DEXTER if data.format == "dexter" else {role: role for role, _ in data.columns}

    def read(opened: Opened) -> PatientTable:
        scan, mark = opened.scan, opened.decimal_mark()
        headings = set(map(plain, scan.header))
        present = {role: name for role, name in usual.items() if plain(name) in headings}
        if plain(given.get("died")) == plain(usual["death"]):
            present.pop("death", None)
        named = {role: name for role, name in (present | given).items() if plain(name) != "none"}
        roles = {role: find_column(name, scan.header, scan.name) for role, name in named.items()}
        _check_roles(request, data, roles)
        conditions = _conditions(scan, set(roles.values()), labels)
        if request.weight and plain(request.weight) not in headings:
            raise ValueError(
                f"{request.file}: data.weight: {scan.name} has no column '{request.weight}'. Name "
                "one of its columns, or list it among the `columns` of a file under `joined`."
            )
        further = [*request.baseline, *filter(None, [request.weight])]
        others = {name: find_column(name, scan.header, scan.name) for name in further}
        used = [*roles.values(), *conditions, *others.values()]
        _refuse_near_names(
            request, data, [h for h in scan.header if h not in used], {*roles, *given}
        )
        cells = _cells(scan, used, roles["id"], data)
        patients = _patients(cells, roles, data, mark)
        if data.dates != "days":
            _check_ends(patients, cells[roles["end"]], data, request)
        first_dates = []
        for heading, keys in conditions.items():
            _refuse_flags(cells[heading], data.path, "predictors.baseline")
            dates = by_spelling(data.to_dates)(cells[heading], data.path).dropna()
            first_dates += [(key, dates) for key in keys]
        baseline = {n: values.infer(tidy(cells[h]), data.path, mark) for n, h in others.items()}
        return PatientTable(patients, roles, first_dates, pd.DataFrame(baseline, cells.index))

    found = read_tables(scanner, data.path, list((usual | given).values()), read)
    if len(found) > 1:
        raise ValueError(f"{data.path} holds {len(found)} tables. Name the one table of patients.")
    return found[0]


def _cells(scan: Scan, headings: list[str], key: str, data: Dated) -> pd.DataFrame:
    """Return some columns of the patient table, without its empty rows."""
    with scan.naming_faults():
        cells = scan.cells({heading: scan.column(heading) for heading in headings})
    without_id = cells[ids(cells[key], data.path).isna()]
    cells = cells.drop(without_id.index[without_id.apply(tidy).isna().all(axis=1)])
    refuse_totals(cells[-1:].apply(tidy), data.path)
    if data.format == "dexter":
        return cells.mask(cells.isin(["MISSING", "Missing", "missing"]), "")
    return cells


def _check_ends(patients: pd.DataFrame, written: pd.Series, data: Dated, request: Request) -> None:
    """Stop where follow-up has no end. To count such people out would keep only the leavers."""
    shifted = f"in {request.file} write `shifted_dates: true` under `data`"
    starts = patients.filter(["joined", "given_index"])
    in_future = (starts > pd.Timestamp.today()).any(axis=1)
    if not data.shifted_dates and 2 * in_future.sum() > len(patients):
        raise ValueError(
            f"{data.path}: most people enter in the future, so the dates in column "
            f"'{written.name}' would be taken for placeholders. If they are shifted, as MIMIC's "
            f"are, {shifted}."
        )
    ends = patients.filter(["left", "death", "last_collection"])
    endless = tidy(written[ends.isna().all(axis=1)])
    if "end" not in request.needs or endless.empty:
        return
    remedy = "Fill it in."
    if not data.shifted_dates:
        remedy = (
            "Fill it in, or give the last day of the data in cohort.study_period or "
            "data.columns.last_collection."
        )
        remedy += f" If the dates are shifted into the future, {shifted}." * bool(endless.count())
    where = f"{data.path}, line {endless.index[0]}: column '{written.name}'"
    raise values.LineFault(
        lambda _: f"{where} is blank or a placeholder, so follow-up has no end. {remedy}"
    )


def _conditions(scan: Scan, taken: set[str], labels: Labels) -> dict[str, list[int]]:
    """Return the headings that hold the date of a wanted condition, each with its keys."""
    keys = {}
    for heading in filter(None, scan.header):
        names = [heading, *CONDITION.findall(heading)]
        tests = [test for name in labels.request.tests for test in labels.wanted[name]]
        if heading not in taken and plain(names[-1]) not in map(plain, tests):
            found = labels.match(pd.Series(names), scan.name)
            if wanted := found["key"][found["carries"] != RESULT].tolist():
                keys[heading] = wanted
    return keys


def _check_roles(request: Request, data: Dated, roles: dict[str, str]) -> None:
    wanted = [["id"], ["end"], ["birth", "age"]]
    wanted += [
        [role] for role in ("start", "birth", "region", "practice", "sex") if role in request.needs
    ]
    if "index" in request.needs and data.dates != "days":
        wanted.append(["index"])
    if "death" in request.needs:
        wanted.append(["death", "died"])
    for choices in wanted:
        if not set(choices) & set(roles):
            keys = " or ".join(choices)
            raise ValueError(
                f"{request.file}: data.columns: name the {keys} column of {data.path}."
            )
    if data.dates == "days" and ("calendar" in request.needs or "birth" in roles):
        raise ValueError(
            f"{request.file}: data.dates: numbers of days have no calendar. Use `index: supplied` "
            "and an age column, with no `study_period` or birth column."
        )


def _refuse_near_names(request: Request, data: Dated, unused: list[str], settled: set[str]) -> None:
    """Stop where an unused column seems to be one that the rules would read under another name."""
    settled = settled | {*request.categories, *["died"] * ("death" in settled)}
    settled |= set() if data.dates == "days" else {"index"}  # it is asked for where it is needed
    near = {}
    for heading in unused:
        letters = re.sub(r"\W|date(of)?|patient|dt$", "", plain(heading))
        for role, usual in NEAR_NAMES.items():
            if role not in settled and re.fullmatch(usual, letters):
                near[role] = heading
    if near:
        lines = ", ".join(f"{role}: {heading}" for role, heading in near.items())
        raise ValueError(
            f"{data.path} has columns that would be passed over, and seem to matter. In "
            f"{request.file}, add `{lines}` to data.columns. To leave one out, write `none` for it."
        )


def _refuse_flags(column: pd.Series, path: Path, key: str) -> None:
    """Where dates are numbers of days, a column of 0 and 1 would pass for day 0 and day 1."""
    spellings = tidy(column.drop_duplicates()).dropna()
    if len(spellings) < 10 and set(to_labels(spellings, warn=False)) == {"0", "1"}:
        raise ValueError(f"{path}: column '{column.name}' holds 0 and 1, not dates. Use {key}.")


def _patients(
    cells: pd.DataFrame, roles: dict[str, str], data: Dated, mark: str | None
) -> pd.DataFrame:
    path, column = data.path, {role: cells[name] for role, name in roles.items()}
    dates = by_spelling(data.to_dates)
    ends = dates if data.dates == "days" else end_dates(data.to_dates, data.shifted_dates)
    numbers = by_spelling(lambda text, path: values.to_numbers(text, path, mark, required=True))
    table = pd.DataFrame({"patid": ids(column["id"], path)})
    values.check_one_row_each(table["patid"].rename(roles["id"]), path)
    if "death" in column:
        _refuse_flags(column["death"], path, "data.columns.died")
    for role in column:
        if role in DATES:
            table[DATES[role]] = (dates if role in ("start", "index") else ends)(column[role], path)
        elif role in ("region", "sex", "ethnicity", "smoking"):
            table[role] = to_labels(LABELS(column[role], path))
    if "practice" in column:
        table["pracid"] = by_spelling(ids)(column["practice"], path)
    if "deprivation" in column:
        groups, imd = groups_of_deprivation(roles["deprivation"]), column["deprivation"]
        table["deprivation"] = fifths(imd, groups, path) if groups else numbers(imd, path)
    if "sex" in column:
        spelled = {sex: sex.lower() for sex in table["sex"].dropna().unique()}
        table["sex"] = table["sex"].map({sex: SEXES.get(s, s) for sex, s in spelled.items()})
    if "died" in column:
        died, has_dates = numbers(column["died"], path), "death" in column
        odd = ~died.isin([0, 1]) & (died.notna() | (not has_dates))
        values.refuse(column["died"], odd, path, "is not 0 or 1. Correct it.")
        at_end = table["left"].where(died == 1)
        table["death"] = table["death"].fillna(at_end) if has_dates else at_end
        why = "disagrees with the dates: a death needs one, and the living have none. Correct it."
        undated = (died == 1) & table["death"].isna()
        buried = (died == 0) & (table["death"] <= table["left"])
        values.refuse(column["died"], undated | buried, path, why)
    if "birth" in column:
        table["birth"], table["earliest_birth"] = _births(LABELS(column["birth"], path), data)
    else:
        table["given_age"] = numbers(column["age"], path)
    if data.dates == "days" and "index" not in column:
        table["given_index"] = DAY_ZERO
    return table


def _births(column: pd.Series, data: Dated) -> tuple[pd.Series, pd.Series]:
    """Return the likeliest and the earliest day of each birth."""
    as_dates = by_spelling(lambda text, _: text.str.replace(YEAR, r"\1-01-01", regex=True))
    written = as_dates(column, data.path)
    birth = by_spelling(data.to_dates)(written, data.path)
    # Where most births fall on 1 January or 1 July, those dates stand for the year alone.
    round_day = (birth.dt.day == 1) & birth.dt.month.isin([1, 7])
    year_only = round_day & (2 * round_day.sum() >= birth.count())
    year_only |= (written != column).fillna(False).astype(bool)
    new_year = birth - pd.to_timedelta(birth.dt.dayofyear - 1, unit="D")
    middle = new_year + pd.DateOffset(months=6)
    return birth.mask(year_only, middle), birth.mask(year_only, new_year)
