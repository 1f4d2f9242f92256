"""FLAME, AlignIns and DnC, against scikit-learn, NumPy and sums done by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.cluster import HDBSCAN
from sklearn.metrics.pairwise import cosine_distances
from torch.testing import assert_close

from building import context
from fedassay.defences.alignins import alignins
from fedassay.defences.dnc import dnc
from fedassay.defences.flame import flame
from fedassay.engine.flat import seeded


def from_model(updates, start, **more):
    return replace(context(updates, **more), weights=start.expand(len(updates), -1))


@pytest.mark.parametrize("count", [3, 4, 7, 10, 20, 31])
def test_flame_keeps_what_hdbscan_does(count):
    for seed in range(5):
        with seeded(seed):
            updates, start = torch.randn(count, 8) * 3 * torch.rand(count, 1), torch.randn(8)
        updates[: seed * count // 10] = updates[0].clone()
        clusters = HDBSCAN(
            count // 2 + 1, 1, metric="precomputed", allow_single_cluster=True, copy=True
        ).fit_predict(cosine_distances(start.double() + updates.double()))
        found = flame(updates, from_model(updates, start))
        assert found.accepted.tolist() == (clusters == 0).tolist()


def test_flame_clips_to_the_median_norm_of_all_and_adds_noise_of_that_scale():
    updates = torch.zeros(3, 10_000)
    updates[:, 0] = torch.tensor([1.0, 4.0, -2.0])
    assert flame(updates, context(updates), noise=0).update[0] == (1 + 2) / 2
    with seeded(0):
        noisy = flame(updates, context(updates), noise=0.1).update
    assert noisy[1:].std() == pytest.approx(0.2, rel=0.03)


def test_alignins_by_hand():
    """The majority's signs are + + + +. The cosines are 0.8, 0.8, 0.8, −0.8, 0.8, and the two
    largest coordinates agree in 1, 1, 1, ½, ½ of cases: both ½s are 2.04 deviations out."""
    rows = [[4, 3, 0, 0], [8, 0, 6, 0], [16, 0, 0, 12], [-4, 0, 0, 3], [4, 0, 0, -3]]
    updates, sizes = torch.tensor(rows).float(), torch.tensor([1, 1, 2, 9, 9])
    seen = from_model(updates, torch.tensor([2.0, 0, 0, 0]), sizes=sizes)
    found = alignins(updates, seen, top=0.5)
    assert found.log["score"].tolist() == pytest.approx([0, 0, 0, 2.5, 0.5 / 0.06**0.5])
    assert_close(found.update, (updates[0] + updates[1] + 2 * updates[2] / 2) / 4)
    assert alignins(updates, seen, 2.1, 0.5).accepted.tolist() == [True, True, True, False, True]


def test_dnc_scores_by_the_top_singular_vector():
    with seeded(0):
        updates = torch.randn(12, 50) + 5
    updates[[2, 7]] += 2
    centred = updates.double().numpy() - updates.double().numpy().mean(0)
    scores = (centred @ np.linalg.svd(centred)[2][0]) ** 2
    found = dnc(updates, context(updates), 2, coordinates=1, repeats=1, filtered=1.5)
    assert found.log["score"].numpy() == pytest.approx(scores)
    assert_close(found.update, updates[scores.argsort()[:9]].mean(0))
    with seeded(0):
        sampled = dnc(updates, context(updates), 2, coordinates=0.5)
    assert (~sampled.accepted).nonzero()[:, 0].tolist() == [2, 7]
