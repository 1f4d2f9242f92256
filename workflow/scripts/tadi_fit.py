"""Fit TADI's regressors."""

from pathlib import Path
from typing import Any

from fedassay.inference.regressors import fit
from fedassay.inference.tadi import load_stage, save_stage
from fedassay.study.sections.privacy import Inference
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    save_stage(fit(load_stage(Path(job["features"])), Inference(**job["inference"])), output)


run_job(main)
