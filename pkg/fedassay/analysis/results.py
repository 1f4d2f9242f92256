"""A study's result folder: tidy CSV tables, and `study.json`, which says what they hold."""

import io
import json
import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import pandas as pd

from fedassay.declare import USERS_KINDS, Declaration, load
from fedassay.errors import FedassayError, suggest
from fedassay.files import RECEIPTS, atomic, check_format, made_by, read_json
from fedassay.registry import declared

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_Kind = TypeVar("_Kind", bound=Declaration)
RESULTS_FORMAT = 1
_FORMULA = re.compile(r"'*[=+\-@]")
_NUMBER = re.compile(r"[+-]?\d+\.?\d*")


def write_table(table: pd.DataFrame, path: Path) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    escaped = table.copy()
    for name in table.columns:
        if not pd.api.types.is_numeric_dtype(table[name]):
            escaped[name] = table[name].map(
                {value: _escape(value) for value in table[name].unique()}
            )
    with atomic(path) as scratch:
        escaped.to_csv(scratch, index=False)


def read_table(path: Path | io.BytesIO) -> pd.DataFrame:
    """Sites such as `007` and `NA` stay as they were typed."""
    table = pd.read_csv(
        path,
        dtype={"run": str, "client": str, "identity": str, "claim": str, "published": str},
        keep_default_na=False,
        na_values=[""],
        low_memory=False,
    )
    for name in table.select_dtypes("str"):
        table[name] = table[name].str.replace(f"^'({_FORMULA.pattern})", r"\1", regex=True)
    return table


def _escape(value: Any) -> Any:
    is_formula = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if is_formula else value


@dataclass(frozen=True)
class Results:
    folder: Path
    study_folder: Path | None = None
    """Where the user's own figures are. Without it, no code that the results name is run."""
    _held: dict[str, bytes] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def described(cls, folder: Path, description: Path, **more: Any) -> "Results":
        """A folder that is being built, and has no `study.json` of this form of the study yet."""
        return cls(folder, _held={"study": json.dumps(read_json(description) | more).encode()})

    @cached_property
    def study(self) -> dict[str, Any]:
        path = Path(self.folder) / "study.json"
        study = json.loads(self._held.get("study") or path.read_bytes())
        check_format(path, study["format"], RESULTS_FORMAT)
        return study

    @property
    def metric(self) -> str:
        return self.study["metric"]

    @cached_property
    def varied(self) -> list[str]:
        """The swept keys that take more than one value."""
        cells = [cell["swept"] for cell in self.study["cells"]]
        return [key for key in cells[0] if len({cell[key] for cell in cells}) > 1]

    def declared(self, kind: type[_Kind]) -> dict[str, _Kind]:
        """The built-in declarations of a kind, and those that the study included."""
        users = [
            USERS_KINDS[found["kind"]].of_user(found["name"], found["code"], found["declares"])
            for found in self.study.get("include", [])
        ]
        return declared(kind, users)

    def figure(self, name: str) -> "Figure":
        """One of the study's figures, drawn afresh."""
        return load("fedassay.figures.render:draw")(self, name).figure

    def held(self) -> "Results":
        """These results in memory, where a later run in the same folder cannot change them."""
        texts = {name: self.file(name).read_bytes() for name in self.study["tables"]}
        return replace(self, _held=texts | {"study": json.dumps(self.study).encode()})

    def file(self, name: str) -> Path:
        """A table's file, unless it was made for another form of the study than `study.json`."""
        path, tables = Path(self.folder) / f"{name}.csv", self.study["tables"]
        if name not in tables and not path.exists():
            raise FedassayError(f"{self.folder} has no table '{name}'. {suggest(name, tables)}")
        # A copy of the tables alone has no receipts to check.
        is_checked = name in tables and not self._held and path.with_name(RECEIPTS).exists()
        if is_checked and made_by(path) != self.study.get("made", {}).get(name):
            raise FedassayError(
                f"{path} does not belong to the study.json beside it: the study was changed, and "
                "its run did not finish. Run it to its end."
            )
        return path

    def table(self, name: str) -> pd.DataFrame:
        """A table, with the seed and the swept values beside each row that belongs to a run."""
        table = read_table(io.BytesIO(self._held[name]) if name in self._held else self.file(name))
        if "run" not in table:
            return table
        cells = self.study["cells"]
        runs = pd.DataFrame([run | cells[run["cell"]]["swept"] for run in self.study["runs"]])
        return runs.merge(table.drop(columns=runs.columns.drop("run"), errors="ignore"), on="run")
