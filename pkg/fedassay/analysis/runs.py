"""A study's runs as the aggregate stage receives them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fedassay.record import Record, load_record
from fedassay.study.settings import Settings


@dataclass(frozen=True)
class Run:
    name: str
    seed: int
    swept: dict[str, Any]
    settings: Settings
    dataset: Path
    records: dict[str, Path]
    """By kind of phase."""
    attacker: Path | None
    """TADI's fitted regressors."""
    folder: Path
    """Where the study's relative paths start."""

    @cached_property
    def phases(self) -> dict[str, Record]:
        return {kind: load_record(path) for kind, path in self.records.items()}

    @property
    def federated(self) -> Record:
        return self.phases["federated"]


def runs_of(job: dict[str, Any]) -> Iterator[Run]:
    """One at a time, so that only one run's records are in memory."""
    folder = Path(job.get("study", "")).parent
    for cell in job.get("cells", []):
        settings = Settings.model_validate(cell["settings"])
        attacker = Path(cell["attacker"]) if cell.get("attacker") else None
        for run in cell["runs"]:
            records = {kind: Path(path) for kind, path in run.get("records", {}).items()}
            dataset = Path(cell["dataset"])
            yield Run(
                run["run"], run["seed"], cell["swept"], settings, dataset, records, attacker, folder
            )
