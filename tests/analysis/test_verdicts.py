import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from fedassay.analysis.results import Results
from fedassay.analysis.sites import estimates
from fedassay.analysis.statistics import summarise
from fedassay.analysis.verdicts import verdict_table

# The seeds differ far more than the arms do, so only a paired test can tell.
BASE = np.array([0.5, 0.6, 0.7, 0.8, 0.9])
GAIN = np.array([0.021, 0.019, 0.022, 0.018, 0.02])
PID, MEAN = {"defence.name": "pid"}, {"defence.name": "mean"}


def judged(folder, *claims, seeds=5):
    cells = [{"swept": swept, "data": {"description": "Toy"}} for swept in (MEAN, PID)]
    runs = [{"run": f"{c}-{s}", "seed": s, "cell": c} for c in (0, 1) for s in range(seeds)]
    claims = [{"says": "A"} | claim for claim in claims]
    study = {"format": 1, "scale": None, "cells": cells, "runs": runs, "claims": claims}
    (folder / "study.json").write_text(json.dumps(study))
    values = [*BASE[:seeds], *(BASE + GAIN)[:seeds]]
    pd.DataFrame(runs).assign(
        accuracy=values, loss=values, epsilon=[np.nan] * seeds + values[seeds:]
    ).to_csv(folder / "runs.csv", index=False)
    return verdict_table(Results(folder))


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ({"where": PID, "better_than": MEAN}, "supported"),
        ({"where": MEAN, "better_than": PID}, "contradicted"),
        ({"where": PID, "better_than": MEAN, "metric": "loss"}, "contradicted"),
        ({"where": PID, "equivalent_to": MEAN, "margin": 0.03}, "supported"),
        ({"where": PID, "equivalent_to": MEAN, "margin": 0.02}, "inconclusive"),
        ({"where": PID, "equivalent_to": MEAN, "margin": 0.01}, "contradicted"),
        ({"where": MEAN, "relative_to": PID, "at_least": -0.03}, "supported"),
        ({"at_least": 0.4}, "supported"),
        ({"at_least": 0.6}, "inconclusive"),
        ({"at_most": 0.4}, "contradicted"),
        ({"metric": "epsilon", "at_most": 1}, "contradicted"),
        ({"metric": "epsilon", "where": PID, "at_most": 0.92}, "supported"),
        ({"metric": "epsilon", "where": PID, "at_most": 0.91}, "contradicted"),
        ({"metric": "epsilon", "where": PID, "better_than": MEAN}, "supported"),
    ],
)
def test_verdicts(claim, verdict, tmp_path):
    assert judged(tmp_path, claim)["verdict"].tolist() == [verdict]


def test_intervals_are_paired_and_widen_with_the_number_of_claims(tmp_path):
    row = judged(tmp_path, *[{"where": PID, "better_than": MEAN}] * 5).iloc[0]
    expected = stats.ttest_rel(BASE + GAIN, BASE).confidence_interval(0.99)
    assert (row["low"], row["high"]) == pytest.approx(expected)


def test_one_seed_decides_nothing(tmp_path):
    assert judged(tmp_path, {"at_least": 0}, seeds=1)["verdict"].tolist() == ["inconclusive"]


def test_rows_that_share_a_seed_count_once():
    table = pd.DataFrame({"seed": [0, 0, 1, 2], "arm": "a", "x": [1.0, 3, 4, 9]})
    row = summarise(table, "x", ["arm"]).iloc[0]
    expected = stats.ttest_1samp([2, 4, 9], 0).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(expected)


def test_site_metrics_equal_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    logits = np.eye(3)[labels] + rng.normal(size=(300, 3))
    found, chances = estimates(logits, labels), np.exp(logits) / np.exp(logits).sum(1)[:, None]
    assert found["auroc"].value == pytest.approx(roc_auc_score(labels, chances, multi_class="ovr"))
    balanced = balanced_accuracy_score(labels, logits.argmax(1))
    assert found["balanced_accuracy"].value == pytest.approx(balanced)
    draws = [rng.choice(300, 300) for _ in range(400)]
    spread = np.std([estimates(logits[rows], labels[rows])["auroc"].value for rows in draws])
    assert found["auroc"].margin(np.arange(300)) == pytest.approx(1.968 * spread, rel=0.1)


def test_six_right_of_six_is_not_certain():
    found = estimates(np.tile([1.0, 0], (6, 1)), np.zeros(6, int))
    wilson = stats.binomtest(6, 6).proportion_ci(method="wilson")
    assert 1 - found["accuracy"].margin(np.arange(6)) == pytest.approx(wilson.low)
    assert np.isnan(found["auroc"].value)
