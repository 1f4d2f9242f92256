"""The store of checkpoints and finished phases, by identity. It gives resumption and reuse."""

import fcntl
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedassay.data.dataset import Dataset
from fedassay.data.shards import Shards
from fedassay.files import PARTIAL, digest, read_json, write_json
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

    @property
    def is_finished(self) -> bool:
        """A record that fails its checksums counts as missing, and is trained again."""
        try:
            with zipfile.ZipFile(self.record) as archive:
                return archive.testzip() is None
        except (FileNotFoundError, zipfile.BadZipFile):
            return False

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

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Two studies can share a run, and a cluster's job can outlive its workflow. The second
        to come waits, and then finds the work done."""
        folder = self.checkpoint.parent
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("w") as lock:
            fcntl.lockf(lock, fcntl.LOCK_EX)
            for killed_write in folder.glob(f"{PARTIAL}*"):
                shutil.rmtree(killed_write, ignore_errors=True)
            yield

    def begin(self, fresh: bool) -> list[str]:
        """The identities to train. Interrupted work goes on with the members that began it, since
        the last bits of a result depend on its company."""
        if fresh:
            self.end()
            for entry in self.entries:
                entry.record.unlink(missing_ok=True)
        missing = [entry.identity for entry in self.entries if not entry.is_finished]
        if missing and self._members.exists() and set(missing) <= set(read_json(self._members)):
            return read_json(self._members)
        self.end()
        if missing:
            write_json(self._members, missing)
        return missing

    def end(self) -> None:
        self.checkpoint.unlink(missing_ok=True)
        self._members.unlink(missing_ok=True)
