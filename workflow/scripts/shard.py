"""Write the shards of each phase in one training job."""

from pathlib import Path
from typing import Any

from fedassay.data.dataset import open_dataset
from fedassay.files import atomic
from fedassay.runs.sharding import shard
from fedassay.study.phases import Phase
from fedassay.workflow.script import run_job


def main(job: dict[str, Any], output: Path) -> None:
    with atomic(output) as scratch:
        for entry in job["phases"]:
            phase = Phase(**entry["phase"])
            shard(phase, open_dataset(Path(entry["dataset"]))).save(scratch / f"{phase.key}.npz")


run_job(main)
