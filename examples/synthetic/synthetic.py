"""Synthetic(α, β) of Li et al. (2020): each of 30 sites has its own inputs and true model."""

from pathlib import Path

import numpy as np

SITES, FEATURES, CLASSES = 30, 60, 10


def load(folder: Path, alpha: float = 1.0, beta: float = 1.0) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(4, 2, SITES).astype(int) + 50
    deviations, features, labels = np.arange(1, FEATURES + 1) ** -0.6, [], []
    for size in sizes:
        model = rng.normal(rng.normal(0, alpha), 1, (FEATURES + 1, CLASSES))
        centre = rng.normal(rng.normal(0, beta), 1, FEATURES)
        features.append(rng.normal(centre, deviations, (size, FEATURES)))
        labels.append((features[-1] @ model[1:] + model[0]).argmax(1))
    sites = np.repeat(np.arange(SITES), sizes)
    return {"features": np.concatenate(features), "labels": np.concatenate(labels), "sites": sites}
