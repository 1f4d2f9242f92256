from functools import partial

import numpy as np
import pytest
import torch

from building import federation, run_study
from fedassay.methods.tadi.features import Observations
from fedassay.methods.tadi.observer import observe, summaries
from fedassay.methods.tadi.options import TadiOptions
from fedassay.methods.tadi.regressors import fit, folds


def test_running_sums_equal_summaries_of_the_whole_series():
    seen = []

    def remember(updates, context):
        seen.append((context.weights[1].double(), (context.weights + updates)[1].double()))
        return {}

    run = federation(rounds=6, observers={"tadi": partial(observe, classes=3), "test": remember})
    state = run.run()
    names, values = summaries(state.of_hook("tadi"), run.flat, 3)
    found = dict(zip(names, values[1], strict=True))
    before, after = (run.flat.split(torch.stack(side)) for side in zip(*seen, strict=True))
    series = {
        "norm:0.weight": after["0.weight"].flatten(1).norm(dim=1),
        "cosine:2.bias": torch.cosine_similarity(after["2.bias"], before["2.bias"]),
        "row:1": after["2.weight"][:, 1].norm(dim=1),
        "row_change:2": (after["2.weight"] - before["2.weight"])[:, 2].norm(dim=1),
    }
    for name, x in series.items():
        x = x.numpy()
        expected = [x.mean(), x.std(), x[-1], np.polyfit(range(6), x, 1)[0]]
        kinds = ("mean", "std", "last", "slope")
        assert [found[f"{name}:{kind}"] for kind in kinds] == pytest.approx(expected, abs=1e-6)
    assert state.of_hook("tadi")["sums"].shape == (5, 6, 4 + 4 + 1 + 3 * 3)


def observations(runs, seed):
    rng, client = np.random.default_rng(seed), np.tile(np.arange(6), runs)
    share = rng.random(len(client))
    parameters = np.column_stack([3 * share, rng.random(len(share))])
    structure = np.ones((len(share), 3)), np.eye(6)[client]
    return Observations(
        np.repeat(np.arange(runs), 6), client, share, parameters, *structure, client
    )


@pytest.mark.parametrize("regressor", ["lightgbm", "ridge", "mlp"])
def test_each_regressor_learns_what_its_channel_shows(regressor, monkeypatch):
    monkeypatch.setattr("fedassay.methods.tadi.regressors.TREES", (5, 50))
    monkeypatch.setattr("fedassay.methods.tadi.regressors.GRID", {"learning_rate": (0.001, 0.1)})
    target = observations(5, 1)
    guesses = fit(observations(50, 0), TadiOptions(regressor=regressor)).predict(target)
    errors = {name: np.mean((guess - target.share) ** 2) for name, guess in guesses.items()}
    assert {name for name in errors if errors[name] < 0.02} == {"A1", "A2_full"}
    assert len(errors) == 6


def test_no_run_is_divided_between_folds():
    shadows = observations(10, 0)
    for train, held_out in folds(shadows, "matched"):
        assert not set(shadows.run[train]) & set(shadows.run[held_out])


def test_tadi_finds_real_leakage_and_none_under_overwhelming_noise(tmp_path):
    study = {
        "data": {"source": "breast_cancer", "test_fraction": 0.4},
        "clients": {"count": 10, "partition": "dirichlet", "alpha": 0.5, "size": 20},
        "model": {"name": "linear"},
        "training": {"rounds": 5},
        "inference": {"sensitive_class": "malignant", "regressor": "ridge", "shadow_runs": 30},
        "sweep": {"privacy": [None, {"level": "silo", "noise_multiplier": 1000}]},
        "seeds": [0, 1, 2],
    }
    table = run_study(tmp_path, study, only="inference.csv").table("inference")
    means = table.groupby(["channel", "cell"])[["lift", "variance"]].mean()
    explained = (means["lift"] / means["variance"]).unstack()
    assert explained.loc["A1", 0] > 0.7
    assert explained.loc["A1", 1] < 0.05
    assert (explained.loc[["index_only", "permuted"]] < 0.05).all(axis=None)
