"""Digests of the users' files and code that a job reads."""

from functools import cache
from pathlib import Path
from typing import Any

from fedassay.files import digest, file_digest, visible_files
from fedassay.plugins import Plugin
from fedassay.study.settings import Settings

MOST_HASHED_BYTES = 10**9
MOST_HASHED_FILES = 1000


@cache
def fingerprint(path: Path) -> str:
    """Of the content, unless there is too much to read at every start; then of sizes and times."""
    files = visible_files(path)
    stats = [file.stat() for file in files]
    if len(files) <= MOST_HASHED_FILES and sum(s.st_size for s in stats) <= MOST_HASHED_BYTES:
        marks: list[Any] = [file_digest(file) for file in files]
    else:
        marks = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    return digest([[str(file.relative_to(path)) for file in files], marks])


def templates_digest() -> str:
    return fingerprint(Path(__file__).parent.parent / "report" / "templates")


@cache
def plugin_digest(name: str, folder: Path) -> str:
    return Plugin.find(name, folder).digest()


def training_files(settings: Settings, folder: Path) -> dict[str, str]:
    """The user's model, defence, attack and edge list."""
    plugins = {key: name for key, name in settings.plugins().items() if key != "data.source"}
    files = {key: plugin_digest(name, folder) for key, name in plugins.items()}
    if edges := settings.topology.resolved().get("path"):
        files["topology.path"] = fingerprint(folder / Path(edges).expanduser())
    return files
