"""Write study.json."""

from pathlib import Path
from typing import Any

from fedassay.analysis.provenance import describe_study
from fedassay.files import write_json
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    write_json(output, describe_study(job))


run_job(main)
