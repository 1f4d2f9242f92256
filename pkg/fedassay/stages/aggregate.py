"""The aggregate stage."""

from pathlib import Path
from typing import Any

from fedassay.analysis.build import build_table
from fedassay.analysis.rehearsal import without_verdicts
from fedassay.analysis.results import Results, write_table
from fedassay.analysis.runs import Arm


def aggregate(
    description: Path, claims: list[dict[str, Any]], arms: list[Arm], folder: Path, output: Path
) -> None:
    """Write the table of `output`'s name, from these arms' runs and the tables beside it.

    The user's code is sought from `folder`, the study's.
    """
    results = Results.described(output.parent, description, claims=claims)
    runs = (run for arm in arms for run in arm.runs(folder))
    table = build_table(output.stem, results, runs, folder)
    write_table(without_verdicts(table) if results.is_rehearsal else table, output)
