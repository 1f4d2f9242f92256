"""Read a source and store it as a data set."""

from pathlib import Path
from typing import Any

from fedassay.data.preprocess import preprocess
from fedassay.data.raw import Request
from fedassay.study.sections.data import Data
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    files = {role: Path(path) for role, path in job["files"].items()}
    preprocess(Request(Data(**job["data"]), files, Path(job["folder"])), output)


run_job(main)
