"""What every reader returns, and the steps that readers share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from fedassay.data.dataset import Info
from fedassay.data.encoding import NUMBER, encode, ranged, standardised, unscaled
from fedassay.data.identity import draws
from fedassay.errors import FedassayError, suggest
from fedassay.names import fold
from fedassay.randomness import Streams
from fedassay.study.sections.data import Data

TRAIN, VALIDATION, TEST, SERVER, UNUSED = range(5)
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
    units: np.ndarray | None = None
    """For a user's own data: the identity of each record's patient, or else its own."""
    values: np.ndarray | None = None
    """`[columns, records]`, for a private run to encode."""


def split_by_identity(data: Data, units: np.ndarray, sites: np.ndarray | None) -> np.ndarray:
    """Each unit is held out with probability `test_fraction`, by a draw of its own. A site that
    this leaves without training records takes no part."""
    split = np.where(draws(units, data.seed, "split") < data.test_fraction, TEST, TRAIN)
    return (
        split if sites is None else np.where(np.isin(sites, sites[split == TRAIN]), split, UNUSED)
    )


def draw_split(
    data: Data,
    labels: np.ndarray,
    sites: np.ndarray | None = None,
    patients: np.ndarray | None = None,
) -> np.ndarray:
    """For published data: hold out `test_fraction` of the patients in each site and class."""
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


def encode_array(
    array: np.ndarray, train: np.ndarray, info: Info, data: Data | None = None
) -> np.ndarray:
    """The inputs for `[records, features]` numbers. `info` receives their description."""
    values = {str(number): column for number, column in enumerate(array.T)}
    info.columns, info.features, info.private_features = dict.fromkeys(values, NUMBER), [], []
    for name, column in values.items():
        bounds = data and (data.range_of(name) or data.range_of("features"))
        info.features.append(ranged(name, *bounds) if bounds else standardised(name, column[train]))
        if info.independent:
            info.private_features.append(ranged(name, *bounds) if bounds else unscaled(name))
    return encode(values, info.features)


def class_codes(found: list[str], class_names: list[str], path: Path) -> np.ndarray:
    """The number that each class of the server's records has in the data."""
    known = [fold(name) for name in class_names]
    for name in found:
        if fold(name) not in known:
            raise FedassayError(
                f"server.path: {path} has the class '{name}', and the data do not. "
                f"{suggest(name, class_names)}"
            )
    return np.array([known.index(fold(name)) for name in found])


def require_images(shape: tuple[int, ...]) -> None:
    if len(shape) != 4:
        raise FedassayError(
            f"data.augment: changes images, and these records are {shape[1]} features. Remove it."
        )


def channels_first(images: np.ndarray) -> np.ndarray:
    """From `[records, height, width]` or `[records, height, width, channels]`."""
    return images[:, None] if images.ndim == 3 else images.transpose(0, 3, 1, 2)
