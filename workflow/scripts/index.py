"""Write the page that lists every study, with the scorecard."""

from pathlib import Path
from typing import Any

from fedassay.report.index import write_index
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    write_index(Path(job["results"]), job["first"], output)


run_job(main)
