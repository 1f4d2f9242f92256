"""The store of checkpoints and finished phases, by identity. It gives resumption and reuse."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedassay.data.dataset import Dataset
from fedassay.data.shards import Shards
from fedassay.files import digest, read_json, write_json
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
    def record(self) -> Path:
        return self.store / self.identity / "record.npz"

    @property
    def weights(self) -> Path:
        return self.store / self.identity / "weights.safetensors"

    def copy_to(self, folder: Path, name: str) -> None:
        """Results never point into the store, so it can be deleted at any time."""
        for file in (self.record, self.weights):
            if file.exists():
                shutil.copyfile(file, folder / f"{name}{file.suffix}")


@dataclass(frozen=True)
class Group:
    """Entries that train together, and so share a checkpoint. Often there is only one."""

    entries: list[Entry]

    @property
    def checkpoint(self) -> Path:
        identities = [entry.identity for entry in self.entries]
        name = digest(identities)[:32] if identities[1:] else identities[0]
        return self.entries[0].store / name / "checkpoint.safetensors"

    @property
    def _members(self) -> Path:
        return self.checkpoint.with_name("members.json")

    def begin(self, fresh: bool) -> list[str]:
        """The identities to train. Interrupted work goes on with the members that began it, since
        the last bits of a result depend on its company."""
        if fresh:
            self.end()
            for entry in self.entries:
                entry.record.unlink(missing_ok=True)
        missing = [entry.identity for entry in self.entries if not entry.record.exists()]
        if missing and self._members.exists() and set(missing) <= set(read_json(self._members)):
            return read_json(self._members)
        self.end()
        if missing:
            write_json(self._members, missing)
        return missing

    def end(self) -> None:
        self.checkpoint.unlink(missing_ok=True)
        self._members.unlink(missing_ok=True)
