"""Extracts, codelists and linked files as they are delivered, and what a run leaves behind."""

import io
import shutil
import subprocess
import sys
import zipfile

import pandas as pd
import pyreadstat
import pytest
import rdata

from misscvae_lite.cprd.database import database
from misscvae_lite.cprd.readers import loading, scan
from misscvae_lite.cprd.readers.codelists import AURUM, GOLD, CodelistColumns, read_codelist


def test_zips_of_zips_are_read(extract, cases):
    with zipfile.ZipFile(extract.folder / "extract/delivery.zip", "w", 8) as outer:
        for part in list(extract.folder.glob("extract/*.txt")):
            with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as inner:
                inner.write(part, part.name)
            outer.writestr(f"set1/{part.stem}.zip", content.getvalue())
            part.unlink()
    pd.testing.assert_frame_equal(extract.build().table, cases.table)


def test_an_archive_that_python_cannot_read_says_what_can(extract):
    part = extract.part("Observation", 2)
    with zipfile.ZipFile(packed := part.with_suffix(".zip"), "w") as archive:
        archive.write(part, part.name)
        archive.filelist[0].compress_type = 9
    part.unlink()
    with pytest.raises(ValueError, match=r"002.zip .*Deflate64.*7-Zip"):
        extract.build()
    packed.rename(part.with_suffix(".7z"))
    with pytest.raises(ValueError, match=r"002.7z is a 7z archive.*7-Zip"):
        extract.build()


def test_batches_and_rows_set_aside_change_nothing(extract, cases, monkeypatch):
    monkeypatch.setattr(scan, "BATCH_BYTES", 1)
    monkeypatch.setattr(loading, "TOP_ROWS", 2)
    cohort = extract.build()
    for name in ("table", "codelists", "cleaning"):
        pd.testing.assert_frame_equal(getattr(cohort, name), getattr(cases, name))


def test_mistyped_years_and_other_codes_do_not_stop_a_run(extract, cases):
    patid = cases.table["patid"][0]
    for date in ("01/01/0201", "31/12/9999", "29/02/2912"):
        extract.record(patid, "bmi", date, 30)
    extract.record(patid, "5", "someday", "1O")
    pd.testing.assert_frame_equal(extract.build().table, cases.table)


def test_a_missing_last_part_is_found_by_the_patients_without_records(extract):
    for patid in range(100, 200):
        extract.patient(patid)
    part = extract.part("Observation")
    lines = part.read_bytes().splitlines(keepends=True)
    part.write_bytes(b"".join(lines[:-35]))
    with pytest.raises(ValueError, match=r"35 patients in a row .*parts: \{observation: 2\}"):
        extract.build()
    extract.settings["data"]["parts"] = {"Observation": 3}
    with pytest.raises(ValueError, match="3 Observation files are listed, but .* has 2"):
        extract.build()
    extract.settings["data"]["parts"] = {"observation": 2}
    expected = extract.build().table
    del extract.settings["data"]["parts"]
    for patid in range(165, 200):  # they have records, though none that the study wants
        extract.record(patid, "5", "01/01/2001")
    pd.testing.assert_frame_equal(extract.build().table, expected)


def test_a_missing_last_file_of_patients_is_found_by_their_records(extract):
    for patid in range(100, 125):
        extract.record(patid, "t2d", "01/01/2001")
    with pytest.raises(ValueError, match="Patient files seems to be missing"):
        extract.build()


def test_the_synthetic_extract_is_never_mixed_with_another(extract):
    extract.write("extract/Synthetic_set1_Extract_Patient_001.txt", "patid")
    with pytest.raises(ValueError, match="the synthetic extract and another"):
        extract.build()


BIRMINGHAM = "DESCRIPTION,READ_CODE,DATABASE"


@pytest.mark.parametrize(
    ("systems", "lines", "expected"),
    [
        (AURUM, [f"MEDICAL_CODE_ID,{BIRMINGHAM}", "15,a,C10..,CPRD_AURUM"], {"medcodeid": "15"}),
        (AURUM, [f"DRUG_CODE_ID,{BIRMINGHAM}", "17,a,,CPRD_AURUM"], {"prodcodeid": "17"}),
        (GOLD, [f"MEDICAL_CODE_ID,{BIRMINGHAM}", "15,a,C10..,CPRD_GOLD"], {"medcode": "15"}),
        (AURUM, [f"MEDICAL_CODE_ID,{BIRMINGHAM}", "I219,a,I21.9,ICD10"], {"icd10": "I219"}),
        (AURUM, ["code,term", "I,a", "I2,b", "i10x,c"], {"icd10": "I I2 I10"}),
        (AURUM, ["icd,term", "C96-D01,a"], {"icd10": "C96 C97 C98 C99 D00 D01"}),
        (AURUM, ["medcodeid,snomed,term", "15,,a", ",22298006,b"], {"medcodeid": "15"}),
        (AURUM, ["medcodeid,code", "15,", ",I21"], {"medcodeid": "15", "icd10": "I21"}),
        (AURUM, ["medcodeid,Diag code", "15,I21"], {"medcodeid": "15", "icd10": "I21"}),
        (AURUM, ["icd10,codes", "G45,", ",I63"], {"icd10": "G45 I63"}),
        (AURUM, ["medcodeid,code", "15,G30..", ",22298006"], {"medcodeid": "15"}),
        (AURUM, ["medcode", "900111000006115"], {"medcodeid": "900111000006115"}),
        (AURUM, ["medcode,readcode", "241,G30..00"], {"medcode": "241"}),
        (GOLD, ["Coding System (ICD-10),Codes,Name", "ICD-10,I21.9,a"], {"icd10": "I219"}),
        (
            GOLD,
            ["code,description,coding_system", "I21,a,ICD10 codes", "K40,b,OPCS4 codes"]
            + ["E880,c,ICD9 codes", "G30,d,Read codes v2", "7,e,Med codes", "7,f,PROD codes"],
            {"icd10": "I21", "OPCS": "K40", "ICD-9": "E880", "readcode": "G30"}
            | {"medcode": "7", "prodcode": "7"},
        ),
        (AURUM, ["code,type", "I21,ICD-10", "K40,OPCS-4"], {"icd10": "I21", "OPCS": "K40"}),
        (AURUM, ["code,system", "I21,Circulatory"], {"icd10": "I21"}),
        (AURUM, ["icd_code,icd_version", "I21,10", "E880,9"], {"icd10": "I21"}),
    ],
)
def test_published_codelists_give_their_codes_in_the_right_system(
    tmp_path, systems, lines, expected
):
    (path := tmp_path / "list.csv").write_text("\n".join(lines))
    found = read_codelist(path, systems).groupby("system")["code"].agg(" ".join)
    assert found.to_dict() == expected


@pytest.mark.parametrize("code", ["22298006", "XE0Uh"])
def test_a_column_of_other_codes_is_not_guessed_at(tmp_path, code):
    (path := tmp_path / "list.csv").write_text(f"code,term\n{code},a\n")
    with pytest.raises(ValueError, match="data.codelist_columns"):
        read_codelist(path)


@pytest.mark.parametrize("name", ["list", "bypass_opcs4", "chd_opcs_icd10"])
@pytest.mark.parametrize("codes", ["K40 K50.2", "H33 H330", "G30..", "E880", "C10", "I21 K40"])
def test_codes_that_several_systems_share_need_theirs_stated(tmp_path, name, codes):
    (path := tmp_path / f"{name}.csv").write_text("\n".join(["Code", *codes.split()]))
    with pytest.raises(ValueError, match=rf"{name}.csv, line \d, column 'Code'.*coding system"):
        read_codelist(path)


@pytest.mark.parametrize("heading", ["code", "diag_code"])
def test_a_row_whose_only_code_is_of_no_stated_system_is_not_lost(tmp_path, heading):
    (path := tmp_path / "list.csv").write_text(f"medcodeid,{heading}\n15,\n,I63\n,G45\n")
    with pytest.raises(ValueError, match=rf"line 4, column '{heading}'.*coding system"):
        read_codelist(path)
    found = read_codelist(path, columns=CodelistColumns(icd10=heading))
    assert found["code"].tolist() == ["15", "I63", "G45"]


def test_each_way_of_stating_that_a_list_is_icd10(extract):
    extract.patient("1")
    extract.write("hes.txt", "patid\tepistart\tICD", "1\t2010-04-13\tK40.9")
    extract.settings["data"]["linkage"] = {"hospital": {"file": "hes.txt", "end": "2021-03-31"}}
    extract.settings["outcome"]["first_of"] = ["hernia"]
    extract.write("codelists/hernia.csv", "Code", "K40")
    with pytest.raises(ValueError, match="`codelist_columns: {hernia: {icd10: Code}}`"):
        extract.build()
    extract.settings["data"]["codelist_columns"] = {"hernia": {"icd10": "Code"}}
    assert extract.rows().loc["1", "event"] == 1
    del extract.settings["data"]["codelist_columns"]
    (extract.folder / "codelists/hernia.csv").rename(extract.folder / "codelists/hernia_ICD10.csv")
    assert extract.rows().loc["1", "event"] == 1


def test_a_column_headed_icd_may_be_icd9(tmp_path):
    (path := tmp_path / "falls.csv").write_text("icd_code\nE880\nE884.2\nV15.88\n")
    with pytest.raises(ValueError, match="line 2, column 'icd_code'.*ICD-9 or ICD-10"):
        read_codelist(path)
    path.write_text("icd10\nE880\n")
    assert read_codelist(path)["code"].tolist() == ["E880"]


def test_a_list_of_operations_alone_is_no_predictor(extract):
    extract.write("codelists/hypertension.csv", "code,coding_system", "K40,OPCS-4")
    with pytest.raises(ValueError, match="'hypertension' has only OPCS codes"):
        extract.build()


def test_an_operation_never_matches_a_diagnosis_and_a_practices_codes_are_never_lost(extract):
    for patid in "12":
        extract.patient(patid)
    extract.write("hes.txt", "patid\tepistart\tICD", "1\t2010-04-13\tK40.9", "2\t2010-04-13\tI21")
    extract.settings["data"]["linkage"] = {"hospital": {"file": "hes.txt", "end": "2021-03-31"}}
    rows = ["code,coding_system", "I21,ICD10 codes", "K40,OPCS4 codes"]
    extract.write("codelists/cvd.txt", *rows)
    assert extract.rows().loc[["1", "2"], "event"].tolist() == [0, 1]
    extract.write("codelists/cvd.txt", *rows, "22298006,SNOMED CT codes", "G30..,Read codes v2")
    with pytest.raises(ValueError, match=r"\(SNOMED, readcode\).*data.codelist_columns"):
        extract.build()
    extract.settings["data"]["codelist_columns"] = {"cvd": {"icd10": "code"}}
    assert extract.rows().loc[["1", "2"], "event"].tolist() == [0, 1]


WRITERS = {
    "dta": lambda table, path: table.to_stata(path, write_index=False),
    "sav": lambda table, path: pyreadstat.write_sav(table, str(path)),
    "xpt": lambda table, path: pyreadstat.write_xport(table, str(path)),
    "rds": lambda table, path: rdata.write_rds(path, table),
    "parquet": pd.DataFrame.to_parquet,
    "csv.gz": lambda table, path: table.to_csv(path, index=False),
    "csv.zip": lambda table, path: table.to_csv(path, index=False),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_a_codelist_may_be_in_any_format_that_a_table_may(extract, cases, ending):
    text, other = extract.folder / "codelists/cvd.txt", extract.folder / f"codelists/cvd.{ending}"
    WRITERS[ending](pd.DataFrame({"medcodeid": [extract.code("cvd")]}, dtype=object), other)
    text.unlink()
    pd.testing.assert_frame_equal(extract.build().table, cases.table)


def test_two_copies_of_a_codelist_must_agree(extract, cases):
    extract.write("codelists/cvd.csv", "medcodeid", extract.code("cvd"))
    pd.testing.assert_frame_equal(extract.build().table, cases.table)
    extract.write("codelists/cvd.csv", "medcodeid", "5")
    with pytest.raises(ValueError, match="two codelists named 'cvd'"):
        extract.build()


def test_a_study_that_names_no_codelist_needs_no_folder_of_them(extract):
    shutil.rmtree(extract.folder / "codelists")
    with pytest.raises(ValueError, match="no codelists named 't2d'. Check data.codelists"):
        extract.build()
    extract.settings |= {"cohort": {"index": "entry"}, "outcome": {"first_of": "death"}}
    del extract.settings["predictors"]
    assert extract.build().predictors == ["age", "sex"]


def test_a_setting_names_a_codelists_columns(extract):
    extract.write("codelists/ethnicity.csv", "id,eth16,eth5", "31,1,0", "32,8,1")
    for patid, code in {"1": "31", "2": "32"}.items():
        extract.patient(patid)
        extract.record(patid, code, "01/01/2008")
    extract.settings["predictors"]["ethnicity"] = "ethnicity"
    with pytest.raises(ValueError, match=r"codelist_columns, as \{ethnicity: \{category: COLUMN"):
        extract.build()
    columns = {"medcodeid": "id", "category": "eth5"}
    extract.settings["data"]["codelist_columns"] = {"ethnicity": columns}
    assert extract.rows()["ethnicity"].dropna().to_dict() == {"1": "0", "2": "1"}


def test_a_code_that_a_float_has_changed_is_named(extract):
    extract.write("codelists/hypertension.csv", "medcodeid", "5", "17701001000006120")
    extract.patient("1")
    extract.record("1", "17701001000006119", "01/01/2008")
    with pytest.raises(ValueError, match="hypertension.csv: the code 17701001000006120 .*6119 is"):
        extract.build()


def test_primary_diagnoses_and_a_practices_deprivation(extract):
    for patid in "12":
        extract.patient(patid)
    (extract.folder / "codelists/cvd.txt").rename(extract.folder / "codelists/cvd_CPRD_AURUM.txt")
    extract.write("codelists/cvd_ICD10.csv", "code", "I21", "I21.9")
    extract.write("hes_1.txt", "patid\tepistart\tICD\td_order", "1\t2010-04-13\tI21.9\t9")
    extract.write("hes_2.txt", "patid\tadmidate\tICD_PRIMARY", "2\t2010-04-13\tI21.9")
    extract.write("imd.txt", "pracid\te2019_imd_20", "20001\t17")
    hospital = {"file": "hes_*.txt", "end": "2021-03-31"}
    extract.settings["data"]["linkage"] = {"hospital": hospital, "deprivation": "imd.txt"}
    extract.settings["conditions"] = {"cvd": {"hospital": "primary"}}
    rows = extract.rows().loc[["1", "2"], ["event", "deprivation"]]
    assert rows.to_numpy().tolist() == [[0, 5], [1, 5]]
    extract.write("hes_1.txt", "patid\tepistart\tICD", "1\t2010-04-13\tI21.9")
    with pytest.raises(ValueError, match="hes_1.txt has no column d_order"):
        extract.build()


@pytest.mark.parametrize(
    ("kind", "header"),
    [("hospital", "epistart\tICD"), ("deaths", "dod\tcause"), ("deprivation", "pracid\timd2015_5")],
)
def test_a_linked_file_that_matches_no_patient_stops_the_run(extract, kind, header):
    extract.write("codelists/cvd.txt", "medcodeid,icd10", f"{extract.code('cvd')},I21")
    row = "20001\t1" if kind == "deprivation" else "2010-04-13\tJ18"
    extract.write("linked.txt", f"patid\t{header}", f"55\t{row}")
    linked = "linked.txt" if kind == "deprivation" else {"file": "linked.txt", "end": "2021-03-31"}
    extract.settings["data"]["linkage"] = {kind: linked}
    with pytest.raises(ValueError, match=f"data.linkage.{kind}: has none of the extract's patids"):
        extract.build()


HOLD = """
import sys, pathlib
from misscvae_lite.cprd.database import database
with database(pathlib.Path(sys.argv[1])) as (_, folder):
    (folder / "part.txt").write_text("records")
    print(folder, flush=True)
    sys.stdin.read()
"""


def test_the_next_run_removes_a_killed_runs_records_and_not_a_live_ones(tmp_path):
    (own := tmp_path / ".misscvae-notes").mkdir()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", HOLD, tmp_path], **pipes) as other:
        left = tmp_path / other.stdout.readline().strip() / "part.txt"
        with database(tmp_path):
            assert left.exists()
        other.kill()
    assert left.exists()
    with database(tmp_path):
        assert not left.exists()
    assert list(tmp_path.iterdir()) == [own]


def test_a_line_break_in_an_extracts_header_loses_no_records(extract):
    part = extract.part("Observation")
    part.write_bytes(part.read_bytes().replace(b"probobsid", b'"probobsid\n(problem)"'))
    with pytest.raises(ValueError, match="Observation_001.txt, line 1: .*line break"):
        extract.build()
