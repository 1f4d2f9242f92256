"""The shard stage."""

from functools import cache
from pathlib import Path

from fedassay.data.dataset import open_dataset
from fedassay.files import atomic
from fedassay.runs import sharding
from fedassay.study.phases import Phase


def shard(phases: list[tuple[Phase, Path]], output: Path) -> None:
    """Deal a data set's records to the clients, in each of the ways that a training job needs."""
    opened = cache(open_dataset)
    with atomic(output) as scratch:
        for phase, dataset in phases:
            sharding.shard(phase, opened(dataset)).save(scratch / f"{phase.key}.npz")
