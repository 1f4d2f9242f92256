"""Write one table from other tables."""

from pathlib import Path
from typing import Any

from fedassay.analysis.derived import DERIVED
from fedassay.analysis.results import Results, write_table
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    results = Results(Path(job["results"]))
    write_table(DERIVED[job["table"]](results), output)


run_job(main)
