"""The store of checkpoints and finished phases, by identity. It gives resumption and reuse."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedassay.data.dataset import Dataset
from fedassay.data.shards import Shards
from fedassay.files import digest
from fedassay.study.phases import Phase


@dataclass(frozen=True)
class Entry:
    store: Path
    identity: str

    @classmethod
    def of(cls, store: Path, phase: Phase, dataset: Dataset, shards: Shards, uses: Any) -> "Entry":
        """`uses` stands for the code, the libraries and the user's files that training reads."""
        return cls(store, digest([phase.document(), dataset.digest, shards.digest(), uses])[:32])

    @property
    def checkpoint(self) -> Path:
        return self.store / self.identity / "checkpoint.safetensors"

    @property
    def record(self) -> Path:
        return self.store / self.identity / "record.npz"

    @property
    def weights(self) -> Path:
        return self.store / self.identity / "weights.safetensors"

    def forget(self) -> None:
        self.record.unlink(missing_ok=True)
        self.checkpoint.unlink(missing_ok=True)

    def copy_to(self, folder: Path, name: str) -> None:
        """Results never point into the store, so it can be deleted at any time."""
        for file in (self.record, self.weights):
            if file.exists():
                shutil.copyfile(file, folder / f"{name}{file.suffix}")
