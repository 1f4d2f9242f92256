"""From a study on the user's own data to a released folder, and its predictions."""

import json
import shutil
from pathlib import Path

import dp_accounting as dp
import numpy as np
import pandas as pd
import pytest
from PIL import Image
from safetensors import safe_open

import fedassay
from fedassay.cli import main
from fedassay.data.dataset import open_dataset
from fedassay.errors import FedassayError
from fedassay.files import digest, file_digest, visible_files
from fedassay.release.predict import predict
from fedassay.release.write import release
from privacy.own_data import cohort_of, study_of, visits

NET = """
from torch import nn
from widths import HIDDEN

class Net(nn.Module):
    def __init__(self, inputs, classes):
        super().__init__()
        self.first, self.last = nn.Linear(inputs, HIDDEN), nn.Linear(HIDDEN, classes)

    def forward(self, x):
        return self.last(self.first(x).tanh())

def build(shape, classes):
    return Net(shape[0], classes)
"""
SHORT = {"training": {"rounds": 3}}


@pytest.fixture(autouse=True)
def own_ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.chdir(tmp_path)


def trained(folder, records, data=None, **sections):
    results = fedassay.run(study_of(folder, records, data, **SHORT | sections), folder)
    return results, results.table("runs")


def with_split(table):
    return table.assign(split=np.where(np.arange(len(table)) % 4, "train", "test"))


def log_loss(probabilities, labels):
    return -np.log([probabilities.at[n, str(label)] for n, label in enumerate(labels)]).mean()


@pytest.mark.parametrize("privacy", [{"epsilon": 3}, {"epsilon": 50, "level": "silo"}, None])
def test_a_released_model_predicts_what_the_study_scored(privacy, tmp_path):
    Path("net.py").write_text(NET)
    Path("widths.py").write_text("HIDDEN = 5\n")
    table = with_split(visits()).astype({"age": float})
    table.loc[::7, "age"], table.loc[::9, "sex"] = np.nan, "-"
    results, runs = trained(tmp_path, table, model={"name": "net.py:build"}, privacy=privacy)
    main(["release", "results/study", runs["run"][0], "out", *["--unprotected"] * (not privacy)])
    shutil.move("out", "elsewhere")
    for name in ("net.py", "widths.py", "table.csv"):
        Path(name).unlink()
    shutil.rmtree(results.folder.parent)
    new = table[::4].rename(columns=str.upper)
    new[["SEX", "LACTATE", "AGE"]].to_csv("new.csv", sep=";", decimal=",", index=False)
    main(["predict", "elsewhere", "new.csv", "risks.csv"])
    risks = pd.read_csv("risks.csv")
    assert list(risks) == ["no", "yes"]
    assert log_loss(risks, new["DIED"]) == pytest.approx(runs["loss"][0], rel=1e-4)
    assert ("NO privacy" in Path("elsewhere/PRIVACY.txt").read_text()) == (not privacy)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((5,), float), ((8, 8), np.uint8), ((8, 8, 3), float)]
)
def test_arrays_are_released_and_predicted_too(shape, dtype, tmp_path):
    rng, kind = np.random.default_rng(0), "images" if shape[1:] else "features"
    labels = rng.integers(3, size=300)
    inputs = (rng.normal(100, 10, (*shape, 300)) + 10 * labels).T.reshape(300, *shape).astype(dtype)
    arrays = {f"train_{kind}": inputs[50:], "train_labels": labels[50:]}
    arrays |= {f"test_{kind}": inputs[:50], "test_labels": labels[:50]}
    results, runs = trained(tmp_path, arrays, clients={"count": 2})
    release(results, runs["run"][0], Path("out"))
    np.savez("new.npz", **{kind: inputs[:50]})
    found = predict(Path("out"), Path("new.npz"))
    assert log_loss(found, labels[:50]) == pytest.approx(runs["loss"][0], rel=1e-4)
    np.savez("new.npz", **{kind: inputs[:50, 1:]})
    with pytest.raises(FedassayError, match="the model was trained on"):
        predict(Path("out"), Path("new.npz"))


def test_a_folder_of_images_with_public_ones_at_the_server(tmp_path):
    for number in range(60):
        root = "public" if number < 10 else "scans"
        (folder := tmp_path / root / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.new("L", (8, 8), 150 * (number % 2) + number).save(folder / f"{number}.png")
    data = {"source": "folder", "path": "scans", "image_size": 8}
    server = {"path": "public", "pretrain_epochs": 20}
    results, runs = trained(
        tmp_path, {}, data, server=server, clients={"count": 1}, privacy={"epsilon": 100}
    )
    release(results, runs["run"][0], Path("out"))
    found = predict(Path("out"), Path("public"))
    assert found[["a", "b"]].idxmax(axis=1).tolist() == [name[0] for name in found["file"]]


def test_no_cell_and_no_unkeyed_hash_is_in_what_leaves(tmp_path):
    table = visits(200).assign(
        surname=[f"Surname{chr(97 + n % 26)}{'xy'[n % 2]}" for n in range(200)]
    )
    results, runs = trained(tmp_path, table)
    release(results, runs["run"][0], Path("out"))
    assert [file.name for file in visible_files(Path("out"))] == [
        "PRIVACY.txt",
        "model.json",
        "model.safetensors",
    ]
    with safe_open("out/model.safetensors", "numpy") as file:
        assert file.metadata() is None
    (stored,) = Path("results/_work/preprocess").glob("*/")
    hashes = [open_dataset(stored).digest, file_digest(Path("table.csv"))]
    secrets = ["surnamea", *(text[:12] for text in [*hashes, *map(digest, hashes)])]
    for file in [*visible_files(Path("out")), *visible_files(results.folder)]:
        content = file.read_bytes().lower()
        assert [secret for secret in secrets if secret.encode() in content] == [], file
    assert runs["identity"][0] not in Path("out/model.json").read_text()
    assert not any(path.stat().st_mode & 0o077 for path in [stored, *stored.iterdir()])


def test_releases_from_the_same_records_compose(tmp_path):
    table = visits(300).drop(columns="site")
    results, runs = trained(tmp_path, table, clients={"count": 1}, seeds=[0, 1])
    for number, run in enumerate([runs["run"][0], *runs["run"]]):
        said = release(results, run, Path(f"out{number}"))
        assert ("first model" in said) == (number < 2)
    Path("other").mkdir()
    shuffled = table.sample(frac=1, random_state=0)
    again, more = trained(tmp_path / "other", shuffled, clients={"count": 1}, seeds=[2])
    said = release(again, more["run"][0], Path("third"))
    site, accountant = results.table("clients").iloc[0], dp.pld.PLDAccountant()
    step = dp.PoissonSampledDpEvent(
        site["sample_rate"], dp.GaussianDpEvent(site["noise_multiplier"])
    )
    accountant.compose(step, 3 * int(site["steps"]))
    accountant.compose(dp.GaussianDpEvent(site["statistics_multiplier"]), 3)
    guarantee = json.loads(Path("third/model.json").read_text())["privacy"]
    assert guarantee["epsilon"] == 3 and guarantee["releases"] == 3
    assert 0 <= guarantee["composed_epsilon"] - accountant.get_epsilon(1e-5) < 0.1
    assert f"ε = {guarantee['composed_epsilon']:g} per row" in " ".join(said.split())
    Path("unrelated").mkdir()
    unrelated, runs = trained(tmp_path / "unrelated", visits(300, seed=1))
    assert "first model" in release(unrelated, runs["run"][0], Path("fourth"))


def test_a_run_without_a_guarantee_is_refused_and_then_spoils_the_rest(tmp_path):
    sweep = {"privacy": [None, {"epsilon": 3}], "attack": [None, {"clients": 1}]}
    results, runs = trained(tmp_path, visits(200), privacy=None, sweep=sweep)
    plain, _, private, attacked = runs["run"]
    for run, reason in ((plain, "without noise"), (attacked, "attackers")):
        with pytest.raises(FedassayError, match=f"{reason}.*--unprotected"):
            release(results, run, Path("out"))
    assert not Path("out").exists()
    release(results, plain, Path("out"), unprotected=True)
    with pytest.raises(FedassayError, match="in use"):
        release(results, private, Path("out"))
    assert "NO guarantee" in " ".join(release(results, private, Path("second")).split())


def test_results_without_a_card_are_not_released(tmp_path):
    results, runs = trained(tmp_path, visits(200))
    weights = results.folder / "weights" / f"{runs['run'][0]}.safetensors"
    release(results, runs["run"][0], Path("out"))
    shutil.move("out/model.safetensors", weights)
    with pytest.raises(FedassayError, match="Run the study again"):
        release(results, runs["run"][0], Path("again"))


def test_predict_names_a_fault_and_replaces_no_other_file(tmp_path):
    results, runs = trained(tmp_path, visits(200))
    release(results, runs["run"][0], Path("out"))
    faults = {
        "age,sex\n60,f\n": "has no column 'lactate'",
        "age,sex,lactate\nold,f,2\n": "row 2, column 'age': 'old' is not a number",
        "age;sex;lactate\n60;f;1.250\n": "Set --decimal",
    }
    for text, message in faults.items():
        Path("new.csv").write_text(text)
        with pytest.raises(SystemExit, match=message):
            main(["predict", "out", "new.csv", "risks.csv"])
    before = Path("table.csv").read_text()
    with pytest.raises(SystemExit, match="holds no predictions"):
        main(["predict", "out", "table.csv", "table.csv"])
    assert Path("table.csv").read_text() == before


@pytest.mark.parametrize("has_split", [False, True])
@pytest.mark.parametrize(
    "sections",
    [
        {"server": {"clean_samples": 20}},
        {"server": {"pretrain_epochs": 1}},
        {"defence": {"name": "fltrust"}},
    ],
)
def test_the_server_may_not_use_the_sites_records(sections, has_split, tmp_path):
    table = with_split(visits(100)) if has_split else visits(100)
    with pytest.raises(FedassayError, match=r"name them in server\.path, or write 'server'"):
        cohort_of(tmp_path, table, **sections)


def test_the_servers_records_come_alike_from_a_file_or_the_split_column(tmp_path):
    table = with_split(visits(200))
    table.loc[180:, ["split", "site"]] = ["server", ""]
    table[180:][["died", "sex", "lactate", "age"]].to_csv("public.csv", index=False)
    defended = {"defence": {"name": "fltrust"}}
    marked = cohort_of(tmp_path, table, **defended)
    named = cohort_of(tmp_path, table[:180], server={"path": "public.csv"}, **defended)
    for cohort in (marked, named):
        assert cohort.shards.names == ["A", "B", "C"] and cohort.shards.sizes.sum() == 135
        assert (
            cohort.dataset.labels[cohort.shards.clean].tolist()
            == (table["died"][180:] == "yes").tolist()
        )
    assert np.array_equal(marked.dataset.values, named.dataset.values)


def test_a_rare_outcomes_risk_is_calibrated_by_default(tmp_path):
    table = visits(6000, shift=-3.3)
    table.to_csv("all.csv", index=False)
    results, runs = trained(tmp_path, table, sweep={"privacy.calibrate": [None, False]})
    risks = []
    for run in runs["run"]:
        release(results, run, Path(run))
        risks.append(predict(Path(run), Path("all.csv"))["yes"].mean())
    rate = (table["died"] == "yes").mean()
    assert risks[0] == pytest.approx(rate, abs=0.015) and risks[1] < rate - 0.02
