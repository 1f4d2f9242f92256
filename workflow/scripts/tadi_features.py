"""Collect TADI's training rows from its shadow runs."""

from pathlib import Path
from typing import Any

from fedassay.data.dataset import open_dataset
from fedassay.inference.tadi import read_observations, save_stage
from fedassay.study.sections.privacy import Inference
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    shadows = [(Path(record), seed) for record, seed in job["shadows"]]
    class_names = open_dataset(Path(job["dataset"])).info.class_names
    save_stage(read_observations(shadows, Inference(**job["inference"]), class_names), output)


run_job(main)
