"""Atomic writes, digests and format versions."""

import hashlib
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedassay.errors import FedassayError

PARTIAL = ".partial-"
RECEIPTS = ".made"
_LITTER = ("__MACOSX", "__pycache__")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or folder, which becomes `path` only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=PARTIAL) as folder:
        scratch = Path(folder) / path.name
        yield scratch
        for file in visible_files(scratch):
            with file.open("rb") as handle:
                os.fsync(handle.fileno())
        if path.is_dir():
            shutil.rmtree(path)
        scratch.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_quickly(path: Path, text: str) -> None:
    """For files that come by the thousand and can be made again. A power cut may leave one empty,
    but no reader sees half of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f"{PARTIAL}{uuid.uuid4().hex}")
    scratch.write_text(text, encoding="utf-8")
    scratch.replace(path)


def link(source: Path, destination: Path) -> None:
    """A second name for a file, or a copy where the file system allows none."""
    try:
        os.link(source, destination)
    except OSError:
        shutil.copy(source, destination)


def receipt(path: Path) -> Path:
    """The file that says which job made `path`, a table or figure."""
    return path.parent / RECEIPTS / path.name


def made_by(path: Path) -> str | None:
    return receipt(path).read_text() if receipt(path).exists() else None


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(value: Any) -> str:
    """SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def file_digest(path: Path, algorithm: str = "sha256") -> str:
    with path.open("rb") as handle:
        return hashlib.file_digest(handle, algorithm).hexdigest()


def visible_files(location: Path) -> list[Path]:
    """The file itself, or a folder's files in order, less what other programs leave behind."""
    files = [location] if location.is_file() else []
    for parent, folders, names in os.walk(location, followlinks=True):
        folders[:] = [name for name in folders if name[0] != "." and name not in _LITTER]
        files += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(files)


def check_format(path: Path, found: int, supported: int) -> None:
    if found > supported:
        raise FedassayError(
            f"{path} has format version {found}, and this fedassay reads up to {supported}. "
            "Upgrade fedassay."
        )
