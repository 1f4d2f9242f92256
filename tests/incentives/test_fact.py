"""FACT's mechanism, on every reference case."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx
from scipy.stats import norm

from fedassay.methods.fact.agents import Agents
from fedassay.methods.fact.competition import believed_win, best_report, expected_multiple, real_win
from fedassay.methods.fact.contract import (
    Contract,
    draw_triples,
    optimal_contribution,
    payouts,
    rewards,
)
from fedassay.methods.fact.options import FactOptions

CASES = json.loads(Path(__file__).with_name("fact_cases.json").read_text())
quick = settings(max_examples=60, deadline=None, derandomize=True)


@pytest.mark.parametrize("case", CASES["optimal_contribution"], ids=lambda case: case["case"])
def test_optimal_contribution(case):
    assert optimal_contribution(case["cost"], case["K"]) == case["expected_m_star"]


def test_no_rounded_cost_loses_a_record():
    assert all(optimal_contribution(1 / m**2, 2) == m for m in range(1, 10_001))


@pytest.mark.parametrize("case", CASES["penalty"])
def test_penalty(case):
    size = case["m_star"]
    terms = Contract(case["cost"], case["K"], case["alpha"], size, case["total_M"] - size)
    assert terms.strength == approx(case["expected_lambda"], rel=1e-6)
    for used, penalty in case["expected_penalty_by_samples_used"].items():
        assert terms.penalty(int(used)) == approx(penalty, rel=1e-6)
    gain = case["expected_local_loss_at_m_star"] - terms.federated_loss(size)
    assert gain == approx(case["expected_model_gain_G"], abs=1e-9)
    used = np.arange(2 * size)
    assert [
        (terms.penalty(used) + terms.federated_loss(used)).argmin(),
        (terms.penalty(used) + terms.cost * used).argmin(),
    ] == [
        case["expected_argmin_of_federated_loss_plus_penalty"],
        case["expected_argmin_of_penalty_plus_data_cost"],
    ]


@quick
@given(st.floats(1e-7, 1e-2), st.floats(0.5, 4), st.floats(0, 1.999999), st.integers(3, 50))
def test_the_penalised_loss_is_least_at_the_optimal_contribution(cost, k, alpha, agents):
    size = optimal_contribution(cost, k)
    terms, used = Contract(cost, k, alpha, size, size * (agents - 1)), np.arange(2 * size + 2)
    assert (terms.penalty(used) + terms.federated_loss(used)).argmin() == size


def test_truthfulness_under_both_beliefs():
    own, population, average = CASES["truthfulness"].values()
    for case in own:
        win = believed_win(1 + case["epsilon"])
        assert [win, 2 * win, 3 * win] == approx(list(case.values())[1:], abs=1e-9)
    for case in population:
        cost = case["true_cost_over_population_mean"]
        assert believed_win(cost) == approx(case["expected_truthful_win_probability"], abs=1e-9)
        best = believed_win(cost * (1 + case["expected_best_epsilon"]))
        assert best == approx(case["expected_best_win_probability"])
    assert believed_win(norm.ppf((np.arange(1000) + 0.5) / 1000, 1, 0.1)).mean() == approx(
        average, abs=1e-6
    )


@pytest.mark.parametrize("report", [0.85, 1.0, 1.05])
def test_simulated_competitions_match_the_closed_form(report):
    costs = np.random.default_rng(0).normal(1, 0.1, (100_000, 3))
    costs[:, 0] = report
    paid = payouts(costs.ravel(), np.ones(costs.size), np.arange(costs.size).reshape(-1, 3))
    assert paid[::3].mean() / 3 == approx(believed_win(report), abs=0.005)


@pytest.mark.parametrize("case", CASES["competition"], ids=lambda case: case["case"])
def test_competition(case):
    improvements, triples = np.array(case["improvements"]), np.array(case["triples"], int)
    reward = rewards(improvements)
    paid = payouts(np.array(case["reported_costs"]), reward, triples.reshape(-1, 3))
    assert (reward, paid) == (approx(case["expected_r"]), approx(case["expected_payouts"]))
    assert improvements.sum() - paid.sum() == approx(case["expected_server_surplus"])


@pytest.mark.parametrize("name", CASES["logged_runs"])
def test_rewards_from_the_authors_logged_losses(name):
    log = {key: np.array(values) for key, values in CASES["logged_runs"][name].items()}
    local = log["final_local_test_loss"]
    reward = rewards(local - log["final_federated_test_loss"])
    logged = log["logged_others_mean_improvement"] * (len(local) - 1) / len(local)
    assert reward == approx(log["expected_r"], abs=1e-9)
    assert reward == approx(logged, abs=1e-9)
    assert local - reward == approx(log["expected_fact_loss_without_penalty"], abs=1e-9)


def test_the_authors_drawn_costs():
    case, names = CASES["nonuniform_costs"], list("0123456789")
    demand = Agents.of(FactOptions(cost=case["logged_cost"], k=1), names, 0).demand
    assert demand.tolist() == case["expected_m_star"]
    assert [*demand[:6], *demand[6:] // 4] == case["expected_samples_used_with_4_free_riders"]


def test_drawn_costs_have_the_stated_spread():
    costs = Agents.of(FactOptions(cost=1e-6, cost_spread=0.1), [*map(str, range(5000))], 0).costs
    assert (costs.mean(), costs.std()) == (approx(1e-6, rel=0.01), approx(1e-7, rel=0.04))


@quick
@given(st.lists(st.floats(0, 10), min_size=3, max_size=20), st.integers(0, 99))
def test_the_server_never_overpays_when_every_agent_improves(improvements, seed):
    rng, count = np.random.default_rng(seed), len(improvements)
    paid = payouts(rng.random(count), rewards(np.array(improvements)), draw_triples(count, rng))
    assert paid.sum() <= sum(improvements) + 1e-9


@pytest.mark.parametrize("reports", [[1, 2, 3], [1, 1, 1, 1], [1, 2, 2, 3, 2], [5, 1, 2, 2, 3, 4]])
def test_expected_prizes_equal_the_mean_over_every_draw(reports):
    reports, count = np.array(reports, float), len(reports)
    draws = [np.array(order[: count - count % 3]) for order in itertools.permutations(range(count))]
    mean = np.mean([payouts(reports, np.ones(count), d.reshape(-1, 3)) for d in draws], 0)
    wins = [real_win(report, np.delete(reports, agent)) for agent, report in enumerate(reports)]
    assert [expected_multiple(win, count) for win in wins] == approx(mean)


def test_the_best_report_is_the_others_median_unless_the_truth_is_as_good():
    others = np.array([1.0, 2, 3, 4])
    assert (best_report(9, others), best_report(2.2, others)) == (2.5, 2.2)
