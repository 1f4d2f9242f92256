"""What `check` notices in a table, and what it lets be."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedassay.data.survey import survey
from fedassay.errors import FedassayError
from fedassay.study.sections.data import Data

ROWS = 300
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "site": RNG.choice(["A", "B", "C"], ROWS),
        "age": RNG.integers(25, 90, ROWS),
        "lactate": RNG.normal(2, 0.6, ROWS).round(2),
        "sex": RNG.choice(["f", "m"], ROWS),
    }
)
DIED = RNG.random(ROWS) < 1 / (1 + np.exp(1.5 - (FRAME["age"] - 57) / 20))
FRAME["outcome"] = np.where(DIED, "died", "lived")
PATIENTS = RNG.integers(120, size=ROWS)


@pytest.fixture
def read(table):
    def read(added, frame=FRAME, **keys):
        return table(frame.assign(**added).to_csv(index=False), site="site", **keys)

    return read


def test_identifiers_and_names_are_left_out_and_measurements_kept(read):
    surnames = ["Smith", "Garcia", "Müller", "Rossi", "Patel", "Nowak", "Okafor", "Quill"]
    identifiers = {
        "a": RNG.permutation(np.cumsum(RNG.integers(2, 90, ROWS)) + 10000),
        "b": RNG.permutation(ROWS) + 1,
        "c": RNG.integers(4 * 10**9, 5 * 10**9, ROWS),
        "d": [f"{n:08x}" for n in RNG.integers(2**32, size=ROWS)],
        "e": RNG.choice(surnames, ROWS),
        "f": [f"K-{n}" if n % 9 else "" for n in range(ROWS)],
        "Last name": RNG.choice(["Xa", "Xb"], ROWS),
    }
    measured = {
        "g": RNG.normal(250_000, 60_000, ROWS).astype(int),
        "h": RNG.lognormal(10, 1, ROWS).astype(int),
        "i": RNG.integers(1930, 2000, ROWS),
        "j": FRAME["age"] // 10,
        "cost": RNG.integers(1000, 900_000, ROWS),
        "drug name": RNG.choice(["aspirin", "heparin"], ROWS),
    }
    info = read(identifiers | measured).info
    assert set(info.columns) == {"age", "lactate", "sex", *measured}
    assert "a" in read({"a": identifiers["a"]}, columns={"a": [0, 30000]}).info.columns


@pytest.mark.parametrize(
    "columns",
    [
        {"x": [f"P{n:04}" for n in PATIENTS]},
        {"x": RNG.integers(10**7, 10**8, 120)[PATIENTS]},
        {"x": np.arange(ROWS) // 3 + 1},
        {"x": PATIENTS, "sex": RNG.choice(["f", "m"], 120)[PATIENTS]},
    ],
)
def test_repeated_patients_are_noticed_by_their_values(read, columns):
    for keys in ({}, {"features": ["age"]}):
        with pytest.raises(FedassayError, match=r"Set data\.patient: x\."):
            read(columns, **keys)
    assert read(columns, patient="x").info.names_patients


def test_copied_rows_are_noticed(read):
    assert read({}).info.warnings == []
    twice = pd.concat([FRAME, FRAME[:100]])
    copies = twice.drop(columns="site").duplicated().sum()
    assert read({}, twice).info.warnings[0].startswith(f"{copies} rows repeat another")


@pytest.mark.parametrize(
    "leak",
    [
        np.where(DIED, "Death", RNG.choice(["Home", "Rehab"], ROWS)),
        np.where(DIED, RNG.integers(14, size=ROWS).astype(str), ""),
        np.where(DIED & (RNG.random(ROWS) < 0.6), RNG.choice(["heart", "lung", "brain"], ROWS), ""),
        np.where(DIED, RNG.normal(0, 0.05, ROWS), RNG.choice([-2, 2], ROWS) + RNG.random(ROWS)),
    ],
)
def test_a_column_that_gives_the_label_away_is_named(read, leak):
    [warning] = read({"x": leak}).info.warnings
    assert warning.startswith("Column 'x' nearly gives the label away")


def test_a_leak_has_scikit_learns_auroc(read):
    leak = RNG.normal(2.7 * DIED)
    assert f"AUROC of {roc_auc_score(DIED, leak):.2f}" in read({"x": leak}).info.warnings[0]


def test_a_leak_of_a_quantity_is_named_and_regression_offered(read):
    stay = RNG.integers(1, 11, ROWS)
    assert "data.task: regression" in read({"outcome": stay}).info.warnings[0]
    [warning] = read({"outcome": stay, "x": stay * 1.5}, task="regression").info.warnings
    assert "'x' nearly gives" in warning


def test_a_site_whose_column_is_constant_is_named(read):
    rare = np.where(np.arange(ROWS) < 2, "yes", "no")
    [warning] = read(
        {"lactate": FRAME["lactate"] * (FRAME["site"] != "B"), "x": rare}
    ).info.warnings
    assert warning.startswith("Column 'lactate' is constant at B (always '0.0'), and varies")


def test_a_second_spelling_is_named_but_not_a_blood_group(read):
    wards, groups = np.resize(["ICU", "ICU.", "day"], ROWS), np.resize(["A+", "A-", "A"], ROWS)
    [warning] = read({"ward": wards, "group": groups}).info.warnings
    assert "'icu' and 'icu.' count as different" in warning


def test_the_survey_counts_each_sites_rows_events_and_gaps(read):
    frame = FRAME.assign(age=FRAME["age"].mask(FRAME.index % 7 == 0))
    text = "\n".join(survey(read({}, frame), Data(source="digits")))
    assert f"Positive class: died, as the rarer; data.positive names another. {DIED.sum()} " in text
    lines = {line.split()[0]: line.split()[1:] for line in text.splitlines()}
    for site, own in frame.groupby("site"):
        events, gaps = (own["outcome"] == "died"), own["age"].isna().sum()
        assert lines[site] == [
            f"{len(own)}",
            f"{events.sum()}",
            f"{events.mean():.1%}",
            *f"{gaps}: age {gaps}".split(),
        ]
    assert lines["sex"][0] == "category:" and lines["lactate"][0] == "number"
