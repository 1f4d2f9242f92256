"""A preprocessed data set: stored once, compactly, and memory-mapped by every run."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fedassay.files import check_format, digest, file_digest, read_json, write_json

DATASET_FORMAT = 1
INPUTS = "inputs.bin"


@dataclass
class Info:
    description: str
    """What a figure says of its data."""
    class_names: list[str]
    site_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What preprocessing changed or left out."""
    mean: list[float] | None = None
    std: list[float] | None = None
    """For each channel of an image. Features are stored already standardised."""
    crop: int | None = None
    features: list[dict[str, Any]] = field(default_factory=list)
    """How each feature is computed from the source, so that saved weights can be applied."""


@dataclass(frozen=True)
class Dataset:
    inputs: np.ndarray
    """`[records, features]` or `[records, channels, height, width]`."""
    labels: np.ndarray
    is_test: np.ndarray
    sites: np.ndarray
    """Indices into `info.site_names`; all zero without sites."""
    patients: np.ndarray
    """Records that share a number are not independent."""
    info: Info
    digest: str

    @property
    def classes(self) -> int:
        return len(self.info.class_names)

    @property
    def train_rows(self) -> np.ndarray:
        return np.flatnonzero(~self.is_test)

    @property
    def test_rows(self) -> np.ndarray:
        return np.flatnonzero(self.is_test)


def finish_dataset(
    folder: Path, shape: tuple[int, ...], dtype: np.dtype, info: Info, **columns: np.ndarray
) -> None:
    """Complete a folder whose `INPUTS` are written, with a column for each of `Dataset`'s."""
    np.savez(folder / "columns.npz", allow_pickle=False, **columns)
    content = [
        file_digest(folder / INPUTS),
        file_digest(folder / "columns.npz"),
        shape,
        asdict(info),
    ]
    write_json(
        folder / "dataset.json",
        {
            "format": DATASET_FORMAT,
            "digest": digest(content),
            "shape": shape,
            "dtype": dtype.name,
            "info": asdict(info),
        },
    )


def open_dataset(folder: Path) -> Dataset:
    meta = read_json(folder / "dataset.json")
    check_format(folder, meta["format"], DATASET_FORMAT)
    # Copy-on-write, because torch wants arrays that it could write to.
    inputs = np.memmap(folder / INPUTS, meta["dtype"], "c", shape=tuple(meta["shape"]))
    with np.load(folder / "columns.npz") as columns:
        return Dataset(inputs, **columns, info=Info(**meta["info"]), digest=meta["digest"])
