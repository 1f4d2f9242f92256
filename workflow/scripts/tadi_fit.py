"""Fit TADI's regressors."""

from pathlib import Path
from typing import Any

from fedassay.declare import load
from fedassay.study.settings import Settings
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    settings = Settings.model_validate(job["settings"])
    assert settings.inference
    shadows = [(Path(record), seed) for record, seed in job["shadows"]]
    load(settings.inference.method.fit)(settings, Path(job["dataset"]), shadows, output)


run_job(main)
