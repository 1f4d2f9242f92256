"""Write each run's noise plan."""

from pathlib import Path
from typing import Any

from fedassay.analysis.allocation import allocation_rows
from fedassay.analysis.results import write_table
from fedassay.analysis.runs import runs_of
from fedassay.analysis.tables import stack
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    folder = Path(job["study"]).parent
    write_table(stack(runs_of(job), lambda run: allocation_rows(run, folder)), output)


run_job(main)
