"""Store a frozen backbone's features as a data set."""

from pathlib import Path
from typing import Any

from fedassay.data.dataset import open_dataset
from fedassay.models.embed import embed
from fedassay.study.sections.model import Model
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    embed(
        open_dataset(Path(job["dataset"])),
        Model(**job["model"]),
        Path(job["weights"]["folder"]),
        output,
    )


run_job(main)
