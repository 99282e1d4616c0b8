"""Join a user's own columns and index dates to the patients, by id."""

import duckdb
import pandas as pd

from misscvae_lite.cprd.database import insert
from misscvae_lite.cprd.definitions import spelling
from misscvae_lite.cprd.percentages import read_percentages
from misscvae_lite.cprd.sections import Joined
from misscvae_lite.cprd.study import Study
from misscvae_lite.data import read_table
from misscvae_lite.data.meaning import blank_codes
from misscvae_lite.data.names import plain

Tables = list[tuple[Joined, pd.DataFrame]]


def read(study: Study, usual_id: str) -> Tables:
    """Return each joined file's settings and its wanted columns, indexed by id."""
    tables = []
    for joined in study.joined:
        key, categorical = joined.id or usual_id, set(map(plain, joined.categorical))
        labels = [
            name for name in joined.wanted if plain(name) in categorical - {plain(study.weight)}
        ]
        wanted = [key, *joined.wanted, *filter(None, [joined.index])]
        scales = {c: s for c, s in study.declared.risk_scales.items() if spelling(c, wanted)}
        risks = read_percentages(joined.file, scales, wanted, joined.missing)
        table = read_table(joined.file, text=[key], categorical=[*labels, *risks], columns=wanted)
        table = table.assign(**risks).dropna(how="all").drop_duplicates()
        for wrong in table[key][table[key].isna() | table[key].duplicated()]:
            fault = "a row has no id" if pd.isna(wrong) else f"id '{wrong}' has differing rows"
            raise ValueError(f"{joined.file}: column '{key}': {fault}. Keep one row per patient.")
        if joined.index and not pd.api.types.is_datetime64_any_dtype(table[joined.index]):
            raise ValueError(
                f"{joined.file}: column '{joined.index}' does not hold dates. Write them as "
                "2010-04-30."
            )
        for name in (name for name in joined.wanted if name != study.weight):
            table[name] = blank_codes(table[name], joined.missing)
        tables.append((joined, table.astype(dict.fromkeys(labels, "category")).set_index(key)))
    return tables


def check_ids(tables: Tables, patients: pd.Series) -> list[str]:
    """Stop if a file's ids are not the patients', and note any that belong to no one."""
    notes = []
    for joined, table in tables:
        ids, where = table.index.to_series(), f"{joined.file}: column '{table.index.name}'"
        strangers, without_row = ids[~ids.isin(patients)], patients[~patients.isin(ids)]
        for stranger in strangers[_bare(strangers).isin(_bare(without_row))]:
            raise ValueError(
                f"{where}: id '{stranger}' matches a patient only without its leading zeros or "
                "letter case. Export the ids as text, as the patients' file writes them."
            )
        if len(strangers) == len(ids):
            raise ValueError(f"{where}: none of its ids is a patient's. Check `id` under `joined`.")
        if len(strangers):
            notes.append(f"Some ids in {joined.file.name} belong to no patient in the files.")
    return notes


def _bare(ids: pd.Series) -> pd.Series:
    return ids.astype(str).str.casefold().str.lstrip("0")


def supply_index(db: duckdb.DuckDBPyConnection, tables: Tables) -> None:
    """Put a joined file's index dates in place of any that the patients came with."""
    for joined, table in tables:
        if joined.index:
            db.execute("CREATE TABLE supplied (patid TEXT, day DATE)")
            dates = pd.DataFrame({"patid": table.index, "day": table[joined.index].to_numpy()})
            insert(db, "supplied", dates)
            db.execute("""UPDATE patients SET given_index = (
                SELECT day FROM supplied WHERE supplied.patid = patients.patid)""")


def columns(tables: Tables, ids: pd.Series) -> tuple[pd.DataFrame, list[str]]:
    """Return the joined columns for the cohort's members, and a note where some have no row."""
    found, notes = [pd.DataFrame(index=ids.index)], []
    for joined, table in tables:
        present = ids.isin(table.index)
        if joined.wanted and len(ids) and not present.any():
            raise ValueError(
                f"{joined.file}: none of its ids is in the cohort. Check that it is this study's."
            )
        if joined.wanted and not present.all():
            notes.append(
                f"Some of the cohort have no row in {joined.file.name}, so they have missing "
                f"values for {', '.join(joined.wanted)}."
            )
        found.append(table[joined.wanted].reindex(pd.Index(ids)).set_axis(ids.index))
    return pd.concat(found, axis=1), notes
