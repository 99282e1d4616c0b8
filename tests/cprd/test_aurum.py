import gzip
import zipfile

import pandas as pd
import pytest

from misscvae_lite.cprd import write_cohort
from misscvae_lite.cprd.readers.codelists import read_codelist


def zipped(path, keep=False):
    with zipfile.ZipFile(path.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(path, path.name)
    if not keep:
        path.unlink()
    return path.with_suffix(".zip")


def test_parts_may_be_zipped_stamped_nested_and_in_any_case(extract, cases):
    zipped(extract.part("Observation", 1))
    zipped(extract.part("Patient"), keep=True)
    second, drugs = extract.part("Observation", 2), extract.part("DrugIssue")
    (folder := second.parent / "more").mkdir()
    rewritten = second.read_bytes().replace(b"\r\n", b"\n").replace(b"\t\t", b"\tNA\t")
    header, rest = rewritten.split(b"\n", 1)
    stamped = folder / "cases_set1_extract_observation_002_20240101.TXT"
    stamped.write_bytes(b"\xef\xbb\xbf" + header.upper() + b"\n" + rest)
    drugs.with_suffix(".txt.gz").write_bytes(
        gzip.compress(drugs.read_bytes().replace(b"\t", b", "))
    )
    second.unlink()
    drugs.unlink()
    cohort = extract.build()
    pd.testing.assert_frame_equal(cohort.table, cases.table)
    pd.testing.assert_frame_equal(cohort.codelists, cases.codelists)


def edit(old, new):
    return lambda path: path.write_bytes(path.read_bytes().replace(old, new, 1))


def cut_zip(path):
    archive = zipped(path)
    archive.write_bytes(archive.read_bytes()[:-40])


def corrupt_zip(path):
    archive = zipped(path)
    content = archive.read_bytes()
    archive.write_bytes(content[:120] + b"\0" * 8 + content[128:])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (edit(b"\t20001\t4\t", b"\t\t20001\t4\t"), r"002.txt: line 3 does not fit"),
        (lambda path: path.write_bytes(path.read_bytes()[:-30]), r"002.txt: line 24"),
        (cut_zip, r"002.zip is cut short"),
        (corrupt_zip, r"002.zip .* cannot be unpacked"),
        (lambda p: p.rename(str(p).replace("_002.", "_003.")), r"002 is missing before .*003.txt"),
        (lambda p: p.with_name(p.stem + "_b.txt").write_bytes(p.read_bytes()), "the same part"),
        (lambda p: p.rename(p.with_name(p.stem + " (1).txt")), "is not named as a part is"),
        (edit(b"medcodeid", b"code"), r"002.txt has no column medcodeid"),
        (edit(b"24/03/2010", b"03/24/2010"), r"002.txt, line 2, column 'obsdate': '03/24/2010'"),
        (edit(b"24/03/2010", b"24/03/10"), r"002.txt, line 2, column 'obsdate': '24/03/10'"),
        (edit(b"\t7.5\t", b"\t7.5.\t"), r"002.txt, line 16, column 'value': .*not a number"),
        (edit(b"90023361000006119", b"9.00234E+16"), r"002.txt, line 4, .*lost digits"),
        (edit(b"910000000000120001", b"9.1E+17"), r"002.txt, line 2, column 'patid'.*lost digits"),
        (lambda path: path.write_bytes(b""), r"002.txt has no column"),
    ],
)
def test_a_damaged_part_stops_the_run_and_is_named(extract, damage, message):
    damage(extract.part("Observation", 2))
    with pytest.raises(ValueError, match=message) as error:
        extract.build()
    assert "9100000" not in str(error.value)


def test_ids_far_down_a_part_are_trimmed_and_checked(extract):
    for _ in range(700):
        extract.record("910000000000120001", "5", "01/01/2000")
    assert extract.part("Observation").stat().st_size > 20_000
    extract.patient("1")
    extract.add(
        "Observation", patid=" 1", medcodeid=extract.code("cvd") + " ", obsdate="13/04/2010"
    )
    assert extract.rows().loc["1", ["duration", "event"]].tolist() == [10, 1]
    sound = extract.part("Observation").read_bytes()
    for name, damaged in {"patid": "9.1E+17", "medcodeid": "9.00234E+16"}.items():
        extract.part("Observation").write_bytes(sound)
        ids = {"patid": "1", "medcodeid": extract.code("cvd")} | {name: damaged}
        extract.add("Observation", **ids)
        with pytest.raises(ValueError, match=f"001.txt, line 727, column '{name}'.*lost digits"):
            extract.build()


def test_a_patient_in_two_sets_counts_once_unless_the_rows_differ(extract):
    extract.patient("1")
    extract.patient("1")
    assert len(extract.rows()) == 17
    extract.patient("1", yob=1944)
    with pytest.raises(ValueError, match="differing rows in Patient"):
        extract.build()


def test_regions_go_by_name_through_the_lookup(extract):
    extract.write("extract/Lookups/Region.txt", "regionid\tDescription", "7\tNone", "1\tLondon")
    assert set(extract.rows()["region"]) == {"None", "London"}
    extract.settings["cohort"]["regions"] = ["Londn"]
    with pytest.raises(ValueError, match=r"cohort.regions: .*Did you mean 'London'"):
        extract.build()


def test_tests_need_the_lookup_of_units(extract):
    (extract.folder / "extract/Lookups/NumUnit.txt").unlink()
    with pytest.raises(ValueError, match=r"data.lookups: .*NumUnit.txt"):
        extract.build()


def test_a_codelist_that_matches_nothing_is_a_note_or_for_the_outcome_an_error(extract):
    extract.write("codelists/hypertension.csv", "medcodeid", "5")
    assert extract.build().notes == ["'hypertension' matches no usable record."]
    extract.write("codelists/cvd.txt", "medcodeid", "5")
    with pytest.raises(ValueError, match=r"outcome.first_of: 'cvd' matches no record"):
        extract.build()


@pytest.mark.parametrize(
    "lines",
    [
        ["Made up by us, 2024", "", "Term;Med Code ID", "a, b;#90023361000006119"],
        ["medcodeid", "'90023361000006119", " 90023361000006119 "],
    ],
)
def test_codelists_keep_every_digit(extract, lines):
    extract.write("list.csv", *lines)
    assert read_codelist(extract.folder / "list.csv")["code"].tolist() == ["90023361000006119"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["medcodeid", "12", "1.19234E+16"], "line 3.*lost digits"),
        (["medcodeid", "11923400000000000"], "line 2.*ends in zeros"),
        (["medcodeid", "12", *(f"{n}234567890123450" for n in "1234")], "line 3.*ends in zeros"),
        (["medcodeid", "C10.."], "line 2.*not a code"),
        (["icd10", "I20-25"], "line 2.*not an ICD-10 code"),
        (["medcodeid,category", "1,a", "1,b"], "line 3.*two categories"),
        (["medcodeid,term", "1,a", ",b"], "line 3 has no code"),
        (["snomed", "12"], "headed medcodeid"),
        (["medcodeid,term"], "holds no codes"),
    ],
)
def test_a_bad_codelist_is_refused_with_its_line(extract, lines, message):
    extract.write("list.csv", *lines)
    with pytest.raises(ValueError, match="list.csv.*" + message):
        read_codelist(extract.folder / "list.csv", categories="category" in lines[0])


def test_categories_that_the_study_does_not_use_may_overlap(extract, cases):
    code = extract.code("t2d")
    extract.write("codelists/t2d.csv", "medcodeid,category", f"{code},a", f"{code},b")
    pd.testing.assert_frame_equal(extract.build().table, cases.table)


@pytest.mark.parametrize(
    ("header", "spelling"),
    [("dod\tcause", "%d/%m/%Y"), ("reg_date_of_death\ts_underlying_cod_icd10", "%Y-%m-%d")],
)
def test_linked_deaths_diagnoses_and_deprivation(extract, header, spelling):
    def day(n):
        return (pd.Timestamp("2010-04-03") + pd.Timedelta(days=n)).strftime(spelling)

    for patid in "123567":
        extract.patient(patid)
    extract.patient("4", cprd_ddate="13/04/2010")
    extract.write("codelists/heart.csv", "icd10", "I21")
    deaths = [f"3\t{day(50)}\tI219", f"4\t{day(60)}\tC34", f"4\t{day(62)}\tC34"]
    extract.write("ons.txt", f"patid\t{header}", *deaths)
    admissions = ["1\t2010-04-23\tI21.9", "2\t2010-05-03\tI219", "5\t2010-05-03\tI22.1"]
    extract.write("hes.txt", "patid\tepistart\tICD", *admissions, "6\t2023-04-01\tI21")
    extract.write("imd.txt", "patid\te2019_imd_10", "1\t9", "2\t")
    flags = [f"{patid}\t1\t1" for patid in "123456"]
    extract.write("flags.txt", "patid\thes_apc_e\tons_death_e", *flags, "7\t0\t1")
    extract.add("Practice", pracid=20003, lcd="01/06/2024", region=7)
    extract.patient("8", pracid=20003)
    with (extract.folder / "flags.txt").open("a") as file:
        file.write("8\t1\t1\n")
    extract.settings["cohort"]["study_period"] = ["2005-01-01", "2024-12-31"]
    extract.settings["outcome"]["first_of"] = ["cvd", "heart"]
    extract.settings["data"]["linkage"] = {
        "deaths": {"file": "ons.txt", "end": "2024-01-31"},
        "hospital": {"file": "hes.txt", "end": "2023-03-31"},
        "deprivation": "imd.txt",
        "eligibility": "flags.txt",
    }
    rows = extract.rows()
    assert list(rows.index) == list("1234568")
    assert rows["event"].tolist() == [1, 1, 1, 2, 0, 0, 0]
    to_march_2023 = (pd.Timestamp("2023-03-31") - pd.Timestamp("2010-04-03")).days
    assert rows["duration"][list("12348")].tolist() == [20, 30, 50, 60, to_march_2023]
    assert rows["deprivation"].dropna().to_dict() == {"1": 5}


def test_death_comes_from_ons_where_it_has_a_date_and_else_from_the_practice(extract):
    for patid in "1234":
        extract.patient(patid, cprd_ddate="13/04/2010")
    extract.write("ons.txt", "patid\tdod\tcause", "1\t23/04/2010\tC34", "3\t\tC34")
    extract.write("flags.txt", "patid\tons_death_e", "1\t1", "2\t0", "3\t1", "4\t1")
    deaths = {"file": "ons.txt", "end": "2024-01-31"}
    extract.settings["data"]["linkage"] = {"deaths": deaths, "eligibility": "flags.txt"}
    assert extract.rows().loc[list("1234"), "duration"].tolist() == [20, 10, 10, 10]


def test_an_icd_codelist_needs_a_linkage(extract):
    extract.write("codelists/cvd.txt", "icd10", "I21")
    with pytest.raises(ValueError, match=r"data.linkage: the ICD-10 codelist 'cvd'"):
        extract.build()


def test_the_cohort_never_replaces_an_input(extract):
    with pytest.raises(ValueError, match="one of the study's own files"):
        write_cohort(extract.folder / "study.yml", extract.folder / "codelists/bmi.csv")


@pytest.mark.parametrize("never", ["31/12/9999", "01/01/2099", "01/01/1900", "01/01/0001"])
def test_a_placeholder_for_an_end_is_blank(extract, never):
    extract.add("Practice", pracid=20003, lcd=never, region=7)
    extract.patient("1")
    extract.patient("2", regenddate=never, cprd_ddate=never)
    extract.patient("3", pracid=20003)
    del extract.settings["cohort"]["study_period"]
    rows = extract.rows()
    assert rows.loc["2"].equals(rows.loc["1"]) and "3" not in rows.index
