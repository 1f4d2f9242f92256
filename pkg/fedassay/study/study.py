"""A study: a grid of settings, each run on the same seeds."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from fedassay.declare import Condition, Declaration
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
    included: list[Declaration]
    """The user's own metrics, tables and figures."""

    @property
    def folder(self) -> Path:
        """Where the study's relative paths start."""
        return self.file.parent

    def uses(self, section: str) -> bool:
        return any(getattr(cell.settings, section) for cell in self.cells)

    def has(self, condition: Condition) -> bool:
        """Whether this holds of any cell's settings."""
        return any(condition(cell.settings) for cell in self.cells)

    @cached_property
    def swept(self) -> dict[str, set[Any]]:
        """The values of each swept key."""
        return {key: {cell.swept[key] for cell in self.cells} for key in self.cells[0].swept}

    @property
    def varied(self) -> list[str]:
        """The swept keys that take more than one value."""
        return [key for key, values in self.swept.items() if len(values) > 1]

    def varies(self, *sections: str) -> bool:
        """Whether the cells differ in any of these sections."""
        return any(
            getattr(cell.settings, name) != getattr(self.cells[0].settings, name)
            for name in sections
            for cell in self.cells
        )
