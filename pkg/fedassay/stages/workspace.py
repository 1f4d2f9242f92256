"""The folder in which fedassay writes, and what lies where."""

from dataclasses import dataclass
from pathlib import Path

EXPORTS = (".parquet", ".tex", ".xlsx")
FIGURE_FILES = (".pdf", ".png", ".csv", ".txt")


@dataclass(frozen=True)
class Workspace:
    root: Path = Path()

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def figures(self) -> Path:
        return self.root / "figures"

    @property
    def downloads(self) -> Path:
        return self.results / "_downloads"

    @property
    def hub(self) -> Path:
        return self.results / "_models"

    @property
    def logs(self) -> Path:
        return self.results / "_logs"

    @property
    def store(self) -> Path:
        return self.results / "_store"

    @property
    def work(self) -> Path:
        return self.results / "_work"

    @property
    def accounts(self) -> Path:
        """What the privacy accountant has worked out so far."""
        return self.work / "accounts"

    @property
    def scans(self) -> Path:
        """What parsing the code has found so far."""
        return self.work / "code.json"
