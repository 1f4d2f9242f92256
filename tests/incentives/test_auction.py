"""The proportional-share auction."""

import numpy as np
import pytest
from pytest import approx

from building import run_study, write_study
from fedassay.cli import main
from fedassay.errors import FedassayError
from fedassay.methods.auction.market import payments

STUDY = {
    "data": {"source": "digits", "train_samples": 400},
    "training": {"rounds": 3},
    "incentives": {"name": "auction", "budget": 10, "cost": [1, 2, 4, 8]},
    "baselines": ["alone"],
    "seeds": [0],
}


def markets(count):
    """Every other one has whole numbers, and so ties."""
    for seed in range(count):
        rng = np.random.default_rng(seed)
        costs, values = rng.lognormal(size=(2, rng.integers(1, 9)))
        budget = rng.lognormal(1.5)
        yield (
            (np.ceil(costs), np.ceil(values), np.ceil(budget))
            if seed % 2
            else (costs, values, budget)
        )


def test_payments_by_hand():
    values = np.array([2, 2, 1, 2])
    assert payments(np.array([1, 2, 3, 8]), values, 10).tolist() == [5, 5, 0, 0]
    assert payments(np.array([1, 2, 2.25, 8]), values, 10).tolist() == [4.5, 4.5, 0, 0]
    assert payments(np.array([1, 2, 1, 2]), values, 14).tolist() == [4, 4, 2, 4]


def test_no_winner_is_paid_below_cost_and_the_budget_holds():
    winners = 0
    for costs, values, budget in markets(400):
        paid = payments(costs, values, budget)
        assert ((paid == 0) | (paid >= costs)).all()
        assert paid.sum() <= budget * (1 + 1e-12)
        winners += (paid > 0).sum()
    assert winners > 400


def test_no_misreport_gains_whatever_the_others_bid():
    for costs, values, budget in markets(150):
        for site, cost in enumerate(costs):
            lies = [*(cost * np.geomspace(0.05, 20, 12)), *(costs / values * values[site])]
            is_own = np.arange(len(costs)) == site
            paid = np.array(
                [payments(np.where(is_own, b, costs), values, budget)[site] for b in [cost, *lies]]
            )
            profits = np.where(paid > 0, paid - cost, 0)
            assert profits.max() <= profits[0] + 1e-9


def test_only_winners_train_and_are_paid(tmp_path):
    lie = {"incentives.reported_cost": {"2": 3}}
    study = STUDY | {"arms": {"Truth": {}, "Lie": lie}, "attack": {"sites": [2]}}
    results = run_study(tmp_path, study | {"figures": ["payouts", "auction_best_response"]})
    truth, lying = (own for _, own in results.table("clients").groupby("cell"))
    assert truth["train_size"].tolist() == [100] * 4
    assert (truth["bid"].tolist(), truth["payout"].tolist()) == ([1, 2, 4, 8], [4, 4, 0, 0])
    assert truth["present_rounds"].tolist() == [3, 3, 0, 0]
    assert lying["profit"].tolist() == approx([10 / 3 - 1, 10 / 3 - 2, 10 / 3 - 4, 0])
    runs = results.table("runs")
    assert runs["budget_spent"].tolist() == approx([0.8, 1])
    assert runs["attackers_lost"].tolist() == [True, False]
    assert runs["records_bought"].tolist() == [0.5, 0.75]
    curves = np.genfromtxt(
        tmp_path / "figures/study/auction_best_response.csv", None, delimiter=",", names=True
    )
    best = {name: curves["gain"][curves["mechanism"] == name].max() for name in ("auction", "fact")}
    assert best["auction"] < 1e-9 and best["fact"] > 1


def test_plan_prints_the_payouts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["plan", str(write_study(tmp_path, STUDY))])
    assert "2 of 4 sites win, and are paid 8 of 10" in capsys.readouterr().out


def test_a_budget_that_buys_nothing_is_refused(tmp_path):
    study = STUDY | {"incentives": STUDY["incentives"] | {"budget": 0.5}}
    with pytest.raises(FedassayError, match=r"buys nothing.*'0', which asks 1"):
        run_study(tmp_path, study, only="runs.csv")
