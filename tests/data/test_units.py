import pytest

from misscvae_lite.data.units import conversions, unit_key

SYNONYMS = [
    ["", ".", "(Unknown)", "No unit"],
    ["umol/L", "µmol/L", "Âµmol/L", "micromol/l", "micmol/l", "micromoles per litre"],
    ["mmol/L", "millimol/litre", "MMOL/L", "mmols/L", "mmo/L"],
    ["mmol/mol", "mmol/mol Hb", "IFCCmmol/mol", "mmol/mol HbA0", "mmol/mol (IFCC)"],
    ["kg/m2", "Kg/m²", "Kg/mÂ²", "kg/m^2", "BMI", "Body Mass Index"],
    ["mmHg", "mm Hg", "mm[Hg]", "mm/Hg", "mm(Hg)"],
    ["10^9/L", "x10*9/l", "×10⁹/L", "x10e9/l", "x 10e9/litre", "10/9L", "x10^9l"],
    ["10^12/L", "x10e12/l", "10*12 cells/L"],
    ["%", "per cent", "% (DCCT)", "% total Hb", "% Tot.Hb", "% of total Hb"],
    ["ratio", "1/1", "mmol/mmol"],
    ["U/L", "IU/L", "[iU]/L"],
    ["mU/L", "mIU/L"],
    ["mL/min/1.73m2", "mL/min/{1.73_m2}", "ml/min/1.73m*2", "mL/min/1.73", "mL/mn/1.73m"],
    ["mL/m2"],
    ["mL/min"],
    ["g/dL", "gms/dl"],
    ["g/L", "grams/litre"],
    ["mg/L"],
    ["mg/mmol", "mg/mmol (creat)", "mg(Alb)/mmol(Creat)", "mg/mmol Cr"],
    ["mm/h", "mm/hr", "mm/1 Hour", "mm in 1 hr"],
    ["ng/mL", "nanogram/ml"],
    ["m", "metres"],
    ["cm", "cms"],
    ["kg", "Kgs", "kilograms"],
    ["lb", "lbs", "pounds"],
]


def test_spellings_of_a_unit_agree_and_different_units_do_not():
    keys = [{unit_key(unit) for unit in group} for group in SYNONYMS]
    assert [key for key in keys if len(key) > 1] == []
    assert len(set.union(*keys)) == len(SYNONYMS)
    assert keys[0] == {""}


@pytest.mark.parametrize(
    ("test", "unit", "other", "value", "expected"),
    [
        ("weight", "kg", "lbs", 176, 79.83),
        ("weight", "kg", "stones", 12, 76.20),
        ("height", "m", "cm", 180, 1.8),
        ("glycated", "mmol/mol", "%", 6.5, 47.54),
        ("HbA1c", "%", "mmol/mol", 48, 6.54),
        ("egfr", "mL/min/1.73m2", "mL/min", 55, 55),
    ],
)
def test_conversions(test, unit, other, value, expected):
    scale, shift = conversions(test, unit, {})[unit_key(other)]
    assert value * scale + shift == pytest.approx(expected, abs=0.005)


def test_a_conversion_is_not_offered_where_it_would_be_wrong():
    assert set(conversions("haematocrit", "%", {})) == {"%"}
    assert set(conversions("weight", "kg", {}, guessed=True)) == {"kg", "st"}
