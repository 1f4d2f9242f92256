"""Write one table from the runs' records."""

from pathlib import Path
from typing import Any

from fedassay.analysis import tables
from fedassay.analysis.results import write_table
from fedassay.analysis.runs import runs_of
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    write_table(tables.stack(runs_of(job), tables.ROWS[job["table"]]), output)


run_job(main)
