"""Freeing what no study in a folder uses any longer."""

import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from fedassay.files import read_json
from fedassay.runs.store import ALIASES, MEMBERS, Entry
from fedassay.stages.workspace import Workspace
from fedassay.workflow.folders import LEDGER, lock


def clean(workspace: Workspace) -> Iterator[str]:
    """Delete all of the store and the intermediate files that no result folder's study used when it
    last ran, and say what went. Results and downloads stay."""
    store, work = workspace.store, workspace.work
    with lock(workspace):
        ledgers = [read_json(file) for file in workspace.results.glob(f"*/{LEDGER}")]
        aliases = {alias for ledger in ledgers for alias in ledger["trainings"]}
        used = {entry.identity for alias in aliases if (entry := Entry.noted(store, alias))}
        outputs = {name for ledger in ledgers for name in ledger["work"]}
        old = [
            path for path in _named(work, "*/*", r".+\.[0-9a-f]{12,16}") if path.name not in outputs
        ]
        # First, since these hold links to the store's files.
        yield _delete(old, "intermediate outputs, such as copies of data")
        entries = _named(store, "*", "[0-9a-f]{32}")
        unused = [path for path in entries if used.isdisjoint(_identities(path))]
        yield _delete(unused, "stored trainings and checkpoints")
        logs = _named(workspace.logs, "*/*", r".+\.[0-9a-f]{12,16}\.(log|tsv)")
        notes = [path for path in logs if path.stem not in outputs]
        notes += [p for p in store.glob(f"{ALIASES}/*/*") if "/".join(p.parts[-2:]) not in aliases]
        _delete([*notes, *work.glob("drafts"), *work.glob("markers")], "notes")


def _named(folder: Path, pattern: str, name: str) -> list[Path]:
    return [path for path in folder.glob(pattern) if re.fullmatch(name, path.name)]


def _identities(folder: Path) -> list[str]:
    """Its own, or those of the trainings whose checkpoint it holds."""
    return read_json(folder / MEMBERS) if (folder / MEMBERS).exists() else [folder.name]


def _delete(paths: Iterable[Path], what: str) -> str:
    count = freed = 0
    for path in paths:
        stats = [file.lstat() for file in (path, *path.rglob("*")) if file.is_file()]
        freed += sum(stat.st_size for stat in stats if stat.st_nlink == 1)
        count += 1
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    return f"Deleted {count:,} {what}: {freed / 1e6:,.1f} MB."
