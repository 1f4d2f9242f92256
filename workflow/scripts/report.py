"""Write the report, and remove outputs that the study no longer has."""

from pathlib import Path
from typing import Any

from fedassay.analysis.results import Results
from fedassay.report.page import write_report
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    write_report(Results(Path(job["results"])), output)
    for path in job["obsolete"]:
        Path(path).unlink(missing_ok=True)


run_job(main)
