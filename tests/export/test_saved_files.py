"""score.R on files as people save them: what `misscvae predict` gives, or a stop."""

import csv

import pandas as pd
import pytest

from misscvae_lite.data.reading.patients import Roles, read_new_patients

BMI = "2nd BMI (kg/m²)"
HEADER = f"patid,age,sex,smoker,grade,{BMI}\n"
ROWS = "A,50,F,0,02,22.5\nB,60,F,1,né,\nC,84,M,1,02,31.25\n"
PLAIN = HEADER + ROWS


def with_column(name, *cells):
    lines = zip(PLAIN.splitlines(), [name, *cells], strict=True)
    return "".join(line.replace(",", f",{cell},", 1) + "\n" for line, cell in lines)


def with_ids(*ids):
    return HEADER + "".join(f"{id_},50,M,1,02,22\n" for id_ in ids)


def resaved(**options):
    table = pd.DataFrame(list(csv.DictReader(PLAIN.splitlines())))
    table = table.assign(**{name: pd.to_numeric(table[name]) for name in ("age", BMI)})
    return table.to_csv(**{"index": False} | options)


READ = {
    "plain": PLAIN,
    "excel": "\ufeff" + resaved(lineterminator="\r\n"),
    "excel_semicolons": "\ufeff" + resaved(sep=";", decimal=",", lineterminator="\r\n"),
    "three_decimal_commas": resaved(sep=";", decimal=",", float_format="%.3f").replace(
        ";50;", ";50,5;"
    ),
    "three_decimal_points": resaved(float_format="%.3f"),
    "old_mac": resaved(lineterminator="\r"),
    "tabs": resaved(sep="\t"),
    "write_csv": resaved(index=True, quoting=csv.QUOTE_NONNUMERIC, na_rep="NA"),
    "write_table": HEADER + "".join(f"{k},{row}0\n" for k, row in enumerate(ROWS.split())),
    "no_last_line_end": PLAIN.rstrip(),
    "empty_lines": "\n" + PLAIN.replace("\nB", "\n\n  \nB") + ",,,,,\nNA,,,,,\n\n",
    "empty_row_without_ids": f"age,sex,smoker,grade,{BMI}\n50,F,0,02,22\n,,,,\n",
    "padded": PLAIN.replace(",", " ,\u00a0"),
    "other_headings": HEADER.upper() + ROWS,
    "truth_values": PLAIN.replace("F,0", "F,FALSE").replace(",1,", ",True,"),
    "quoted_notes": with_column("remark", '"5\'4"", thin"', '"two\n\nlines"', '"C:\\"'),
    "apostrophes_and_hashes": with_column("name", "O'Neil", "#2", "D'Arcy"),
    "a_total_hip": with_column("hip", "total", "none", "total"),
    "long_ids": with_ids("9007199254740993", "0012", "'=1", "NA"),
    "ids_from_r": with_ids("99999", "1e+05"),
    "ids_from_pandas": with_ids("1.0", "2.0"),
}
STOPPED = {
    "inch_marks": (with_column("height", "5'4\"", "170 cm", "6'1\""), "line 2 has a stray quot"),
    "one_inch_mark": (with_column("height", "", "", "6'1\""), "line 4 has a stray quot"),
    "unclosed": (with_column("remark", "", '"thin', ""), "line 3 has a stray quot"),
    "escaped": (with_column("remark", '"a \\"b\\" c"', "", ""), "line 2 has a stray quot"),
    "short_row": (PLAIN + "D,50,F\n", "line 5 has 3 fields"),
    "two_rows_in_a_line": (PLAIN.replace("\nC", ",C"), "line 3 has 12 fields"),
    "trailing_commas": (HEADER + ROWS.replace("\n", ",\n"), "line 2 has 7 fields"),
    "title": ("Patients,,,,,\n" + PLAIN, "no title above"),
    "header_only": (HEADER, "no rows"),
    "only_empty_rows": (HEADER + ",,,,,\n", "no rows"),
    "empty": ("", "is empty"),
    "totals": (PLAIN + "Total,194,,2,,53.75\n,,,,,\n", "row of totals"),
    "means": (PLAIN + ",,Mean:,1,,26\n", "row of totals"),
    "rounded_ids": (with_ids("9.00720E+18", "9.00720E+18"), "lost digits"),
    "ids_as_floats": (with_ids("9007199254740992.0"), "lost digits"),
    "two_ages": (with_column("age", 1, 2, 3), "Two columns could be 'age'"),
    "two_ids": (with_column("PATID", 1, 2, 3), "Two columns could be 'patid'"),
    "thousands": (resaved(sep=";").replace("22.5", "1.234").replace("31.25", "31"), "thousands"),
    "two_marks": (resaved(sep=";").replace("22.5", "22,5"), "one decimal mark"),
    "a_limit": (PLAIN.replace("22.5", ">40"), "'>40' in row 1"),
    "half_an_exponent": (PLAIN.replace("22.5", "22e"), "'22e'"),
    "hexadecimal": (PLAIN.replace("22.5", "0x16"), "'0x16'"),
    "too_large": (PLAIN.replace("22.5", "1e999"), "infinity"),
    "a_truth_among_numbers": (PLAIN.replace("22.5", "TRUE"), "'TRUE'"),
    "another_accent": (PLAIN.replace("né", "ne\u0301"), "another spelling"),
    "windows_text": (PLAIN.encode("cp1252"), "CSV UTF-8"),
    "utf_16": (PLAIN.encode("utf-16"), "CSV UTF-8"),
    "cut_by_a_crash": (PLAIN[:-3] + "\0\0\0", "CSV UTF-8"),
}


def saved(folder, texts):
    for name, text in texts.items():
        (folder / f"{name}.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return [folder / f"{name}.csv" for name in texts]


def in_python(exported, file):
    model = exported.model
    X = read_new_patients(file, model.profile_, model.meaning_, Roles()).table
    risks = model.predict_table(X, exported.times)
    return risks.replace({"patid": {"=1": "'=1"}})


def agree(found, expected, file):
    assert not isinstance(found, str), found
    pd.testing.assert_frame_equal(
        found, expected, check_dtype=False, rtol=0, atol=1e-5, obj=file.name
    )


@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_what_people_usually_save_gives_pythons_risks(export, score_in_r, tmp_path, locale):
    exported, files = export("labels"), saved(tmp_path, READ)
    for file, found in zip(files, score_in_r(exported.folder, files, locale=locale), strict=True):
        agree(found, in_python(exported, file), file)


def test_a_doubtful_file_stops_with_its_name_and_the_cause(export, score_in_r, tmp_path):
    files = saved(tmp_path, {name: text for name, (text, _) in STOPPED.items()})
    for file, found in zip(files, score_in_r(export("labels").folder, files), strict=True):
        assert STOPPED[file.stem][1] in found and file.name in found, (file.name, found)


@pytest.mark.parametrize(
    ("reader", "locale"),
    [
        ("read.csv(file)", "C.UTF-8"),
        ("read.csv(file)", "C"),
        ("read.csv(file, stringsAsFactors = TRUE)", "C.UTF-8"),
    ],
)
def test_what_read_csv_changed_is_restored_or_stops(export, score_in_r, tmp_path, reader, locale):
    exported = export("labels")
    restored = {
        "women": HEADER + "A,70,F,1,02,27\nB,55,F,0,1e3,30\n",
        "no_sex": HEADER + "A,70,,1,02,27\n",
        **{name: READ[name] for name in ("plain", "excel", "write_csv", "truth_values")},
    }
    stopped = {
        "which_grade": (HEADER + "A,70,M,1,01,27\n", "'01' or '1'"),
        "f_for_a_flag": (HEADER + "A,70,M,F,02,27\n", "only FALSE"),
        "long_ids": (with_ids("9007199254740993"), "lost digits"),
        "inch_marks": (STOPPED["inch_marks"][0], "whole rows"),
        **{name: STOPPED[name] for name in ("header_only", "totals", "rounded_ids", "two_ages")},
    }
    files = saved(tmp_path, restored | {name: text for name, (text, _) in stopped.items()})
    for file, found in zip(files, score_in_r(exported.folder, files, reader, locale), strict=True):
        if file.stem in restored:
            agree(found, in_python(exported, file), file)
        else:
            assert stopped[file.stem][1] in found, (file.name, found)
