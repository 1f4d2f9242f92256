"""Write study.json."""

from pathlib import Path
from typing import Any

from fedassay.analysis.provenance import describe_study
from fedassay.files import write_json
from fedassay.workflow.script import log, run_job


def main(job: dict[str, Any], output: Path) -> None:
    study = describe_study(job)
    for warning in dict.fromkeys(text for cell in study["cells"] for text in cell["warnings"]):
        log.warning("warning: %s: %s", study["name"], warning)
    write_json(output, study)


run_job(main)
