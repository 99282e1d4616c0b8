"""Linked files: when they start, whether they are whole, and what their columns mean."""

import shutil

import numpy as np
import pandas as pd
import pytest

END = "2021-03-31"


@pytest.fixture
def linked(extract):
    """400 patients in 40 practices, of whom half die, with whole linked files."""
    rng, n = np.random.default_rng(0), 400
    days = pd.Timestamp(END) - pd.to_timedelta(rng.integers(3000, size=(2, n)).ravel(), unit="D")
    people = pd.DataFrame({"patid": 1000 + np.arange(n), "pracid": 1 + rng.integers(40, size=n)})
    people["dod"] = days[:n].strftime("%d/%m/%Y").where(rng.random(n) < 0.5, "")
    for pracid in range(1, 41):
        extract.add("Practice", pracid=pracid, lcd="01/06/2024", region=7)
    for patid, pracid, died in people.itertuples(index=False):
        extract.patient(patid, pracid=pracid, cprd_ddate=died)
    extract.write("codelists/cvd.txt", "medcodeid,icd10", f"{extract.code('cvd')},I21")
    extract.tables = {
        "deaths": people[people["dod"] != ""].assign(cause="C34"),
        "hospital": people.assign(epistart=days[n:], ICD="J18", d_order=1)[rng.random(n) < 0.8],
        "deprivation": people.assign(e2019_imd_5=3),
        "eligibility": people.assign(hes_apc_e=1, ons_death_e=1),
    }
    return extract


def link(extract, **tables):
    """Write these linked files, and name them alone in the study."""
    linkage = extract.settings["data"]["linkage"] = {}
    for kind, table in tables.items():
        pd.DataFrame(table).to_csv(extract.folder / f"{kind}.txt", sep="\t", index=False)
        dated = kind in ("deaths", "hospital")
        linkage[kind] = {"file": f"{kind}.txt", "end": END} if dated else f"{kind}.txt"
    return linkage


@pytest.mark.parametrize(
    ("kind", "order"),
    [
        *[(kind, "patid") for kind in ("deaths", "hospital", "deprivation", "eligibility")],
        *[(kind, "pracid") for kind in ("deaths", "hospital", "deprivation", "eligibility")],
        ("deaths", "dod"),
        ("hospital", "epistart"),
    ],
)
def test_a_linked_file_that_was_cut_short_stops_the_run(linked, kind, order):
    whole = linked.tables[kind].sort_values(order)
    link(linked, **linked.tables | {kind: whole.iloc[: len(whole) // 2]})
    with pytest.raises(ValueError, match=rf"cut short.*{kind}.txt.*parts: {{{kind}: 1}}"):
        linked.build()


def test_a_count_of_parts_vouches_for_a_linked_file(linked):
    link(linked, deprivation=linked.tables["deprivation"].iloc[:200])
    with pytest.raises(ValueError, match="patients in a row are not listed"):
        linked.build()
    linked.settings["data"]["parts"] = {"deprivation": 1}
    assert linked.rows()["deprivation"].count() == 200


def test_deprivation_by_practice_is_checked_too(linked):
    link(linked, deprivation={"pracid": range(1, 21), "e2019_imd_5": 3})
    with pytest.raises(ValueError, match="pracids in a row are not listed"):
        linked.build()


@pytest.mark.parametrize("eligibility", [True, False])
def test_unlinked_practices_and_a_few_unregistered_deaths_stop_nothing(linked, eligibility):
    tables = {kind: table.query("pracid <= 20") for kind, table in linked.tables.items()}
    tables["deaths"] = tables["deaths"].iloc[3:]
    expected = set(tables["eligibility"]["patid"].astype(str))
    if not eligibility:
        del tables["eligibility"]
    link(linked, **tables)
    assert set(linked.rows()["deprivation"].dropna().index) == expected


def test_follow_up_starts_no_earlier_than_the_linkages(extract):
    def indexes():
        return extract.rows()["index_date"].astype(str).get("1")

    extract.patient("1", regstartdate="01/01/1990")
    extract.settings["cohort"] = {"index": "entry"}
    assert indexes() == "1991-01-01"
    hospital = {"patid": [1], "epistart": "2012-01-01", "ICD": "J18"}
    link(extract, hospital=hospital)
    assert indexes() == "1997-04-01"
    linkage = link(extract, hospital=hospital, deaths={"patid": [1], "dod": END, "cause": "C34"})
    assert indexes() == "1998-01-02"
    extract.write("codelists/cvd.txt", "medcodeid,icd10", f"{extract.code('cvd')},I21")
    assert indexes() == "2001-01-01"
    linkage["hospital"]["start"] = "2004-01-01"
    assert indexes() == "2004-01-01"
    extract.settings["cohort"] = {"index": "2003-01-01"}
    flow = extract.build().flow.set_index("step")
    assert flow.loc["Index before a linkage starts", "remaining"] == 0
    linkage["hospital"]["end"] = "9999-12-31"
    with pytest.raises(ValueError, match="linkage.hospital: `end` is in the future"):
        extract.build()


def test_a_cause_of_death_in_icd9_is_not_read_as_icd10(extract):
    for patid in "12":
        extract.patient(patid, regstartdate="01/01/1990")
    extract.write("codelists/cvd.txt", "icd10", "E88")
    deaths = {"patid": [1, 2], "dod": ["2000-06-01", "2001-06-01"], "cause": "E889"}
    link(extract, deaths=deaths)["deaths"]["start"] = "1998-01-02"
    extract.settings["cohort"] = {"index": "1999-01-01"}
    assert extract.rows().loc[["1", "2"], "event"].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("condition", "events"),
    [
        (None, {"2": 0, "3": 1}),
        ({"hospital": "any"}, {"2": 1, "3": 1}),
        ({"hospital": "primary"}, {"1": 0, "2": 0, "3": 1}),
        ({"times": 2}, {"1": 0, "2": 0, "3": 1}),
    ],
)
def test_a_secondary_diagnosis_is_history_and_no_event(extract, condition, events):
    for patid in "123":
        extract.patient(patid)
    extract.write("codelists/cvd.txt", "icd10", "I21")
    days = ["2009-01-01", *["2012-01-01", "2013-01-01"] * 2]
    stays = {"patid": [1, 2, 2, 3, 3], "epistart": days, "ICD": "I21", "d_order": [2, 2, 2, 1, 1]}
    link(extract, hospital=stays)
    extract.settings["conditions"] = {"cvd": condition} if condition else {}
    del extract.settings["cohort"]["exclude_history"]
    assert extract.rows()["event"].filter(list("123")).to_dict() == events


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"e2019_imd_5": [2, ""], "s2020_imd_5": ["", 5], "w2019_imd_5": ""}, [2, 5]),
        ({"e2015_imd_10": [2, ""], "ni2017_imd_20": ["", 5]}, [1, 2]),
        ({"imd2015_5": [1, 1], "e2019_imd_10": [9, ""]}, [5, 1]),
        ({"e_imd_5": [1, ""], "ni_imd_5": ["", 2], "s_imd_5": "", "w_imd_5": ""}, [1, 2]),
        ({"simd2020_10": [7, ""], "WIMD_2019_5": ["", 5]}, [4, 5]),
        ({"imd_20": [20, 20], "ni2017_mdm_5": ["", 2], "e2019_imd_income_5": 1}, [5, 2]),
        ({"imd10": [2, 3]}, "Column 'imd10' may be one"),
        ({"e_imd_5": [2, ""], "simd_quintile": ["", 1]}, "line 3, column 'simd_quintile'"),
        ({"pracid": 20001, "person": [1, 2], "e_imd_5": [2, 3]}, "'pracid'.*rows that differ"),
        ({"e2019_imd_5": [2, 9]}, "line 3, column 'e2019_imd_5': '9' is not from 1 to 5"),
        ({"townsend2011_5": [2, 3]}, "no column such as e2019_imd_5.*`joined`"),
    ],
)
def test_deprivation_is_in_fifths_in_every_nation(extract, columns, expected):
    link(extract, deprivation={"pracid": [20001, 20002]} | columns)
    if isinstance(expected, str):
        with pytest.raises(ValueError, match=f"deprivation.txt.*{expected}"):
            extract.build()
    else:
        assert extract.rows().groupby("pracid")["deprivation"].mean().tolist() == expected


@pytest.fixture(params=["aurum", "gold"])
def registered(request, extract):
    """Write an extract of people, each with the practice's date of death, followed from 2010."""

    def write(*deaths, prefix=""):
        shutil.rmtree(extract.folder / "extract")
        people = {f"{prefix}patid": range(1, len(deaths) + 1), f"{prefix}pracid": 1}
        people |= {"gender": 1, "yob": 1950}
        if request.param == "aurum":
            people |= {"regstartdate": "01/01/1990", "regenddate": "", "cprd_ddate": deaths}
            people |= {"patienttypeid": 3, "acceptable": 1}
        else:
            people |= {"crd": "01/01/1990", "tod": "", "deathdate": deaths, "accept": 1}
        practice = {f"{prefix}pracid": [1], "lcd": "31/12/2021", "uts": "01/01/1990", "region": 7}
        (extract.folder / "extract").mkdir()
        for table, columns in {"Patient": people, "Practice": practice}.items():
            pd.DataFrame(columns).to_csv(extract.part(table), sep="\t", index=False)
        extract.write("codelists/cvd.txt", "icd10", "I21")
        extract.settings = {
            "data": {"format": request.param, "path": "extract"},
            "cohort": {"index": "2010-01-01"},
            "outcome": {"first_of": ["cvd"]},
        }
        return extract

    return write


def fates(extract):
    return {patid: (row.duration, row.event) for patid, row in extract.rows().iterrows()}


@pytest.mark.parametrize("order", [1, -1])
def test_every_cause_in_ons_counts_on_the_date_nearest_the_practices(registered, order):
    extract = registered("01/06/2012", "01/06/2018", "01/06/2012", "", "01/06/2012", "01/06/2012")
    rows = [
        *[(1, "2012-06-01", "C349"), (1, "2012-06-01", "I219")],
        *[(2, "2011-02-01", "C349"), (2, "2018-06-01", "I219")],
        *[(3, "2009-01-01", "I219"), (3, "2012-06-02", "")],
        *[(4, "2012-06-01", "C349"), (4, "2018-06-01", "I219")],
        (5, "", "I219"),
        *[(6, "2012-06-01", "C349"), (6, "2012-06-01", "J189")],
    ]
    link(extract, deaths=pd.DataFrame(rows[::order], columns=["patid", "dod", "cause"]))
    expected = [(882, 1), (3073, 1), (883, 1), (882, 1), (882, 1), (882, 2)]
    assert fates(extract) == dict(zip("123456", expected, strict=True))


@pytest.mark.parametrize("flag", [1, 0, None])
def test_a_death_that_only_the_practice_knows_ends_follow_up(registered, flag):
    extract = registered("01/06/2012", "01/06/2012", "01/06/2008", "")
    extract.settings["outcome"]["first_of"] = ["death"]
    tables = {"deaths": {"patid": [1], "dod": "2012-06-01", "cause": "I219"}}
    if flag is not None:
        tables["eligibility"] = {"patid": [1, 2, 3, 4], "ons_death_e": [1, flag, flag, 1]}
    link(extract, **tables)
    assert fates(extract) == {"1": (882, 1), "2": (882, 1), "4": (4107, 0)}
    assert any("known only to the practice" in n for n in extract.build().notes) == (flag == 1)


@pytest.mark.parametrize("prefix", ["e_", "E", "cprd_"])
def test_ids_may_be_headed_with_a_prefix_in_every_file(registered, prefix):
    extract, patid = registered("", "", prefix=prefix), f"{prefix}patid"
    link(
        extract,
        deaths={patid: [1], "dod": "2012-06-01", "cause": "C34"},
        hospital={patid: [2], "epistart": "2010-01-11", "ICD": "I21"},
        deprivation={patid: [1, 2], f"{prefix}pracid": 1, "e_imd_5": [2, 4]},
        eligibility={patid: [1, 2], "hes_apc_e": 1, "ons_death_e": 1},
    )
    assert fates(extract) == {"1": (882, 2), "2": (10, 1)}
    assert extract.rows()["deprivation"].tolist() == [2, 4]


def test_two_prefixed_ids_are_not_chosen_between(registered):
    extract = registered("")
    link(extract, deaths={"e_patid": [1], "old_patid": 2, "dod": END, "cause": "I21"})
    with pytest.raises(ValueError, match="deaths.txt has the columns e_patid and old_patid"):
        extract.build()
