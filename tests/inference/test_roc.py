"""The membership attacks' statistics, against scikit-learn and closed forms."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

from fedassay.methods.membership.guesses import Guesses
from fedassay.methods.membership.roc import Roc


def simulated(members, outsiders, shift, groups=2000):
    is_member = np.tile(np.arange(members + outsiders) < members, groups)
    scores = np.random.default_rng(0).normal(shift * is_member)
    return Roc(
        scores, is_member, np.ones(len(scores)), np.arange(groups).repeat(members + outsiders)
    )


def test_each_groups_auroc_is_scikit_learns_with_ties_and_weights():
    rng = np.random.default_rng(0)
    is_member, groups, weights = rng.random(300) < 0.6, rng.integers(3, size=300), rng.random(300)
    scores, counted = rng.normal(is_member).round(), np.where(is_member, 1, weights)
    expected = [
        roc_auc_score(is_member[own], scores[own], sample_weight=counted[own])
        for own in groups == np.arange(3)[:, None]
    ]
    assert Roc(scores, is_member, weights, groups).auroc == pytest.approx(expected)


def test_the_true_positive_rate_by_hand():
    # Three outsiders cut the scale in quarters. The members lie in the first and the third.
    roc = Roc(np.array([9, 2, 1, 3, 4]), np.arange(5) < 2, np.ones(5), np.zeros(5, int))
    rates = [roc.tpr(fpr)[0] for fpr in (0.01, 0.25, 0.5, 0.625, 1)]
    assert rates == pytest.approx([0.02, 0.5, 0.5, 0.75, 1])


@pytest.mark.parametrize(("members", "outsiders"), [(1, 1), (15, 3), (100, 25), (60, 300)])
@pytest.mark.parametrize("shift", [0, 1, 3])
def test_intervals_hold_and_few_outsiders_inflate_no_rate(members, outsiders, shift):
    roc = simulated(members, outsiders, shift, groups=600)
    auroc, tpr = norm.cdf(shift / 2**0.5), norm.cdf(norm.ppf(0.01) + shift)
    for (low, high), truth in ((roc.auroc_ends(), auroc), (roc.tpr_ends(0.01), tpr)):
        assert np.mean((low <= truth) & (truth <= high)) > 0.93
    assert roc.tpr(0.01).mean() < tpr + 0.003


def test_the_best_of_several_useless_attacks_scores_chance_and_a_good_one_is_chosen():
    rng, n = np.random.default_rng(0), np.arange(80)
    known = {"client": 0 * n, "is_member": n < 40, "weight": np.ones(80), "half": n % 2}

    def best(shift):
        scores = {name: rng.normal(size=80) for name in ("fedmia", "cosine", "unmixing", "loss")}
        return Guesses(known | scores | {"rmia": rng.normal(shift * (n < 40))}).together("best")

    useless = [best(0) for _ in range(200)]
    assert np.mean([roc.auroc for roc in useless]) == pytest.approx(0.5, abs=0.015)
    assert np.mean([roc.auroc_ends()[0] > 0.5 for roc in useless]) <= 0.03
    assert best(3).auroc > 0.95
