"""Digests of the users' files and code that a job reads."""

from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from fedassay.declare import is_built_in
from fedassay.files import digest, file_digest, visible_files
from fedassay.imports import LIBRARY_ROOT, module_file, script_digest
from fedassay.plugins import Plugin
from fedassay.study.phases import Phase, training_code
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


def named_code(code: Iterable[str], folder: Path) -> list[str]:
    """Digests of the code that a job loads by name."""
    return [
        script_digest(module_file(LIBRARY_ROOT, name.partition(":")[0]))
        if is_built_in(name)
        else plugin_digest(name, folder)
        for name in code
    ]


def training_files(settings: Settings, folder: Path) -> dict[str, str]:
    """The user's model, defence, attack and edge list."""
    plugins = {key: name for key, name in settings.plugins().items() if key != "data.source"}
    files = {key: plugin_digest(name, folder) for key, name in plugins.items()}
    if edges := settings.topology.resolved().get("path"):
        files["topology.path"] = fingerprint(folder / Path(edges).expanduser())
    return files


def phase_files(phase: Phase, folder: Path) -> dict[str, str]:
    """Those, and the methods that the training loads by name."""
    methods = digest(named_code(training_code(phase), folder))
    return training_files(phase.settings, folder) | {"methods": methods}
