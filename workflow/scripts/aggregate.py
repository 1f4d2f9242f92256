"""Write one table from the runs' records."""

from pathlib import Path
from typing import Any

from fedassay.analysis import tables
from fedassay.analysis.results import write_table
from fedassay.analysis.runs import runs_of
from fedassay.analysis.sites import site_rows
from fedassay.workflow.script import run_job

ROWS = {
    "runs": tables.run_rows,
    "rounds": tables.round_rows,
    "clients": tables.client_rows,
    "decisions": tables.decision_rows,
    "sites": site_rows,
}


def main(job: dict[str, Any], output: Path) -> None:
    write_table(tables.stack(runs_of(job), ROWS[job["table"]]), output)


run_job(main)
