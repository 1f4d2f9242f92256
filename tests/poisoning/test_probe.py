"""`probe` in whole runs on digits, on a seed that is neither tuned on nor reported."""

import pytest

from building import run_study


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    study = {
        "data": {"source": "digits"},
        "clients": {"count": 10, "partition": "dirichlet", "alpha": 0.8, "min_size": 10},
        "server": {"clean_samples": 140, "pretrain_epochs": 3},
        "training": {"rounds": 25, "lr": 0.15, "evaluate_every": 25},
        "attack": {"clients": 4},
        "sweep": {
            "privacy": [None, {"clip": 2, "noise_multiplier": [0.5, 1, 2, 3, 4] * 2}],
            "defence.name": ["mean", "probe", "oracle"],
            "attack.name": ["label_flip", "ipm", "gaussian", "evade"],
        },
        "seeds": [50],
    }
    table = run_study(tmp_path_factory.mktemp("probe"), study, only="runs.csv").table("runs")
    return table.set_index(["defence.name", "attack.name", "privacy"]).sort_index()


@pytest.mark.parametrize("attack", ["label_flip", "ipm", "gaussian"])
def test_probe_stays_near_the_oracle_with_and_without_noise(runs, attack):
    probe, oracle, mean = (runs.loc[name, attack] for name in ("probe", "oracle", "mean"))
    assert (probe["accuracy"] > oracle["accuracy"] - 0.03).all()
    assert (probe["accuracy"] > mean["accuracy"] + 0.1).all()
    assert (probe["honest_excluded"] < 0.05).all()
    assert oracle[["precision", "recall", "honest_excluded"]].values.tolist() == [[1, 1, 0]] * 2


def test_the_evading_attack_evades(runs):
    assert runs.loc[("probe", "evade", "none"), "recall"] < 0.3
