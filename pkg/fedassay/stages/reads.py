"""The user's code and files that a job reads, and the guard that they are those of the plan."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fedassay.errors import FedassayError, listed
from fedassay.files import digest, file_digest, visible_files
from fedassay.plugins import Plugin
from fedassay.privacy.secret import keyed

MOST_HASHED_BYTES = 10**9
MOST_HASHED_FILES = 1000


@dataclass(frozen=True)
class Reads:
    folder: Path
    """Where the study's relative paths start."""
    plugins: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()
    is_secret: bool = False
    """Whether the digest must not let anyone test a guess at the contents."""
    digest: str = ""

    def measured(self) -> "Reads":
        """With the digest of the contents as they are now."""
        code = [Plugin.find(name, self.folder).digest() for name in self.plugins]
        found = digest([code, [fingerprint(file) for file in self.files]])
        return replace(self, digest=keyed(found) if self.is_secret else found)


@contextmanager
def unchanged(reads: Iterable[Reads], discard: Callable[[], None]) -> Iterator[None]:
    """Refuse to start unless all is as planned, and `discard` the work if a file changes meanwhile.

    Change times show an edit even if it is undone. Code needs no watching: a job reads it once.
    """
    reads = set(reads)
    before = {file: _stamps(file) for one in reads for file in one.files}
    for one in (one for one in reads if one.measured() != one):
        names = " or ".join(map(str, [*one.files, *one.plugins]))
        raise FedassayError(f"{names} changed after the study had started. Start it again.")
    try:
        yield
    finally:
        if changed := [file for file, stamps in before.items() if _stamps(file) != stamps]:
            discard()
            raise FedassayError(
                f"{listed(changed)} changed while it was in use. Start the study again. If your "
                "own code writes to it, name it in that code and not in `options`."
            )


def fingerprint(path: Path) -> str:
    """Of the content, unless there is too much to read at every start; then of sizes and times."""
    files = visible_files(path)
    stats = [file.stat() for file in files]
    if len(files) <= MOST_HASHED_FILES and sum(s.st_size for s in stats) <= MOST_HASHED_BYTES:
        marks: list[Any] = [file_digest(file) for file in files]
    else:
        marks = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    return digest([[str(file.relative_to(path)) for file in files], marks])


def option_files(section: dict[str, Any], plugin: str, folder: Path) -> list[Path]:
    """Every file or folder that is named at any depth of a section's `options`, from the study's
    folder, the function's or the current one."""
    starts = [folder, Plugin.find(plugin, folder).root, Path()]
    named = (os.path.expanduser(text) for text in _texts(section.get("options")))  # noqa: PTH111
    paths = [start / name for name in named for start in starts]
    # Any text may come here, and these folders change with every result.
    outputs = [(start / name).resolve() for start in starts for name in ("results", "figures")]
    existing = dict.fromkeys(path.resolve() for path in paths if os.path.exists(path))  # noqa: PTH110
    return [path for path in existing if not any(out.is_relative_to(path) for out in outputs)]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for part in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(part)


def _stamps(path: Path) -> list[tuple[int, int, int]]:
    stats = (file.stat() for file in visible_files(path))
    return [(stat.st_ino, stat.st_size, stat.st_ctime_ns) for stat in stats]
