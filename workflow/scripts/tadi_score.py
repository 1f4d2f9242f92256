"""Write the attacker's guesses about every target run."""

from pathlib import Path
from typing import Any

from fedassay.analysis.inference import guess_rows
from fedassay.analysis.results import write_table
from fedassay.analysis.runs import runs_of
from fedassay.analysis.tables import stack
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    write_table(stack(runs_of(job), guess_rows), output)


run_job(main)
