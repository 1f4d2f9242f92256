"""A study: a grid of settings, each run on the same seeds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fedassay.files import digest
from fedassay.study.claims import Claim
from fedassay.study.sections.training import Resources
from fedassay.study.settings import Settings


@dataclass(frozen=True)
class Cell:
    """One point of the sweep."""

    swept: dict[str, Any]
    """The value of each swept key, as a table shows it."""
    settings: Settings

    def run_name(self, seed: int) -> str:
        """It depends on no other run, so it survives added seeds and sweep values."""
        return f"s{seed}-{digest(self.swept)[:8]}"


@dataclass(frozen=True)
class Study:
    name: str
    title: str
    file: Path
    cells: list[Cell]
    seeds: list[int]
    resources: Resources
    metric: str
    figures: list[str]
    claims: list[Claim]

    @property
    def folder(self) -> Path:
        """Where the study's relative paths start."""
        return self.file.parent

    def uses(self, section: str) -> bool:
        return any(getattr(cell.settings, section) for cell in self.cells)
