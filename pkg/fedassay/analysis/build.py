"""Building any table by name."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from fedassay.analysis.results import Results
from fedassay.analysis.runs import Run
from fedassay.declare import Table, load


def build_table(name: str, results: Results, runs: Iterable[Run], folder: Path) -> pd.DataFrame:
    """`runs` come cell by cell. A user's code is sought from `folder`."""
    table = results.declared(Table)[name]
    if table.needs == "tables":
        return load(table.code, folder, {}, "results")(results)
    if table.needs != "data" and name != "tuning":
        runs = (run for run in runs if results.cell_of[run.name] in results.cells)
    return load(table.code)(results, runs)
