"""What every reader returns, and the steps that readers share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fedassay.data.dataset import Info
from fedassay.errors import FedassayError
from fedassay.randomness import Streams
from fedassay.study.sections.data import Data

TRAIN, VALIDATION, TEST = 0, 1, 2
SPLIT_NAMES = {
    "train": TRAIN,
    "training": TRAIN,
    "val": VALIDATION,
    "valid": VALIDATION,
    "validation": VALIDATION,
    "test": TEST,
    "testing": TEST,
}


class Rows(Protocol):
    """An array, or something that decodes the rows that it is asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: np.ndarray, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Request:
    """What a reader is given."""

    data: Data
    files: dict[str, Path]
    """By role, as `catalogue.locate` found them."""
    folder: Path


@dataclass
class Raw:
    inputs: Rows
    """Standardised `[records, features]`, or `[records, channels, height, width]`."""
    labels: np.ndarray
    split: np.ndarray
    info: Info
    sites: np.ndarray | None = None
    patients: np.ndarray | None = None


def draw_split(
    data: Data,
    labels: np.ndarray,
    sites: np.ndarray | None = None,
    patients: np.ndarray | None = None,
) -> np.ndarray:
    """Hold out `test_fraction` of the patients, in each site and each class alike."""
    rng = Streams(data.seed).generator("split")
    patients = np.arange(len(labels)) if patients is None else patients
    _, first, patient_of_row = np.unique(patients, return_index=True, return_inverse=True)
    held_out = stratified_choice(strata(labels, sites)[first], data.test_fraction * len(first), rng)
    return np.where(held_out[patient_of_row], TEST, TRAIN)


def strata(labels: np.ndarray, sites: np.ndarray | None) -> np.ndarray:
    return labels if sites is None else sites * (labels.max() + 1) + labels


def stratified_choice(groups: np.ndarray, count: float, rng: np.random.Generator) -> np.ndarray:
    """A mask of `count` units, rounded, in which every group has its share to within one unit."""
    order = np.lexsort((rng.random(len(groups)), groups))
    taken = np.floor(np.arange(len(groups) + 1) * count / len(groups) + 0.5)
    chosen = np.empty(len(groups), bool)
    chosen[order] = np.diff(taken) > 0
    return chosen


def standardise(
    values: np.ndarray, train: np.ndarray, names: list[str]
) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """Scale `[records, features]` by the training rows' statistics, and describe how."""
    mean, std = values[train].mean(0, dtype=np.float64), values[train].std(0, dtype=np.float64)
    # The deviation of a constant such as 0.1 is rounding error, not zero.
    std[np.ptp(values[train], axis=0) == 0] = 1
    described = [
        {"column": name, "mean": float(m), "std": float(s)}
        for name, m, s in zip(names, mean, std, strict=True)
    ]
    return ((values - mean) / std).astype(np.float32), described


def require_images(shape: tuple[int, ...]) -> None:
    if len(shape) != 4:
        raise FedassayError(
            f"data.augment: changes images, and these records are {shape[1]} features. Remove it."
        )


def channels_first(images: np.ndarray) -> np.ndarray:
    """From `[records, height, width]` or `[records, height, width, channels]`."""
    return images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2)
