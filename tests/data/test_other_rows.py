"""No row changes how another is read, and a column's values decide whether it is a feature."""

import numpy as np
import pandas as pd
import pytest

from fedassay.errors import FedassayError

ROWS = 300


def with_outcomes(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(outcome=np.arange(len(frame)) % 2)


def test_a_site_with_only_bounds_keeps_its_decimal_mark(load, tmp_path):
    def read(cells):
        with_outcomes(lab=cells).to_csv(tmp_path / "sites/B.csv", sep=";", index=False)
        return load(source="table", path="sites", label="outcome", independent=True).values[0]

    (tmp_path / "sites").mkdir()
    with_outcomes(lab=[2.5, 3.5] * 10).to_csv(tmp_path / "sites/A.csv", index=False)
    assert (read(["<0,01"] * 6) == 0.01).sum() == 6
    assert (read(["<1,250"] * 6 + ["7,5"]) == 1.25).sum() == 6
    with pytest.raises(FedassayError, match="could have a decimal mark"):
        read(["<1,250"] * 6)


def test_a_mixed_label_has_a_remedy_that_needs_no_study(table):
    frame = pd.DataFrame({"age": range(30), "outcome": ["007", "yes", "no"] * 10})
    with pytest.raises(FedassayError, match="all as numbers or all as words"):
        table(frame.to_csv(index=False))


def test_one_comma_cannot_make_other_rows_thousands(load, tmp_path):
    keys = {"source": "table", "path": "t.parquet", "label": "outcome", "decimal": ","}
    cells = ["1.250", "3", "7"] * 10
    with_outcomes(lab=cells).to_parquet(tmp_path / "t.parquet")
    assert load(**keys, independent=True).values.min() == 1.25
    with_outcomes(lab=[*cells, "3,5"]).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(FedassayError, match=r"'1\.250' could have a decimal point"):
        load(**keys, independent=True)


def test_quantities_are_kept_and_identifiers_are_not(table):
    rng = np.random.default_rng(0)
    centimetres, years = rng.integers(150, 200, ROWS), rng.integers(18, 90, ROWS)
    quantities = {
        "agedays": rng.integers(6500, 33000, ROWS),
        "survtime": rng.integers(1000, 40000, ROWS),
        "totalcost": rng.normal(4.5e6, 5e5, ROWS).astype(int),
        "ht": centimetres,
        "height_in": (centimetres / 2.54).round(1),
        "alter": years,
        "birth_year": 2020 - years,
    }
    by_site = np.append(100_001 + np.arange(ROWS - 20), 900_001 + np.arange(20))
    identifiers = {
        "score": rng.permutation(ROWS) + 5000,
        "ref": rng.permutation(by_site),
        "discharge_ref": rng.choice(10**6, ROWS, replace=False) + 10**7,
        "procedure": [f"AB{n:05}" for n in rng.choice(10**5, ROWS, replace=False)],
    }
    found = table(with_outcomes(**quantities, **identifiers).to_csv(index=False))
    assert {feature["column"] for feature in found.info.features} == set(quantities)
