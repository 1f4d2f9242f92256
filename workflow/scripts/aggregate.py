"""Write one table."""

from pathlib import Path
from typing import Any

from fedassay.analysis.build import build_table
from fedassay.analysis.results import Results, write_table
from fedassay.analysis.runs import runs_of
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    results, folder = Results(Path(job["results"])), Path(job["study"]).parent
    write_table(build_table(job["table"], results, runs_of(job), folder), output)


run_job(main)
