"""A data source: named arrays. These are scikit-learn's digits, so nothing is downloaded."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits


def load(folder: Path, train: int = 1400) -> dict[str, np.ndarray]:
    """`folder` is the study's. Name files in `options`, so that editing one reruns the study."""
    digits = load_digits()
    return {
        "train_images": digits.images[:train],
        "train_labels": digits.target[:train],
        "test_images": digits.images[train:],
        "test_labels": digits.target[train:],
    }
