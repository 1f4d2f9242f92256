"""Export the tables in other formats."""

from pathlib import Path
from typing import Any

from fedassay.analysis.export import export
from fedassay.analysis.results import Results
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    export(Results(Path(job["results"])), output)


run_job(main)
