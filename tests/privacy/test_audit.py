"""The audit catches a broken engine, and never accuses the real one."""

import numpy as np
import pytest
import torch
from torch import nn

from building import federation, mlp
from fedassay.engine import noise
from fedassay.privacy.accounting import Mechanism, calibrate
from fedassay.privacy.audit import Audit, epsilon_lower_bound

CLAIM, ROUNDS = 2.0, 4


def cnn():
    return nn.Sequential(nn.Conv2d(1, 3, 2), nn.Flatten())


ENGINES = {
    "dense": {"build": mlp},
    "convolutional": {"build": cnn, "shape": (1, 2, 2)},
    "loop": {"allow_stacked": False},
    "silo": {"level": "silo"},
}


def audited(engine, seed=0):
    is_silo = engine == "silo"
    mechanism = Mechanism(1, ROUNDS, 1e-5, 2) if is_silo else Mechanism(1 / 3, 3 * ROUNDS, 1e-5)
    sigma = calibrate(CLAIM, mechanism)
    run = federation(sizes=(24,), sigma=sigma, clip=0.3, seed=seed, **ENGINES[engine])
    return Audit(run, run.noise, 0, ROUNDS, 3 * ROUNDS).lower_bound(2000, 1e-5)


@pytest.mark.parametrize("engine", ENGINES)
def test_the_real_engine_is_never_accused(engine):
    bounds = [audited(engine, seed) for seed in range(10 if engine in ("dense", "silo") else 2)]
    assert 0 < max(bounds) < CLAIM


@pytest.mark.parametrize("engine", ENGINES)
def test_too_little_noise_is_caught(engine, monkeypatch):
    real = noise.gaussian
    monkeypatch.setattr(noise, "gaussian", lambda words, deviations: real(words, deviations / 10))
    assert audited(engine) > CLAIM


@pytest.mark.parametrize("engine", ENGINES)
def test_skipped_clipping_is_caught(engine, monkeypatch):
    monkeypatch.setattr(noise.Noise, "clip_factors", lambda self, norms: torch.ones_like(norms))
    assert audited(engine) > CLAIM


def test_the_bound_by_hand():
    # With 10 thresholds, each limit may fail with probability 0.001 / 40.
    least = (0.001 / 40) ** (1 / 1000)
    apart = epsilon_lower_bound(np.arange(1000) + 5000, np.arange(1000), 0)
    assert apart == pytest.approx(np.log(least / (1 - least)))
    assert epsilon_lower_bound(np.zeros(1000), np.zeros(1000), 0) == 0
