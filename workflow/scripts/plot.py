"""Draw one figure."""

from pathlib import Path
from typing import Any

from fedassay.analysis.results import Results
from fedassay.figures.render import render
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    render(Results(Path(job["results"])), job["figure"], output.parent, Path(job["study"]).parent)


run_job(main)
