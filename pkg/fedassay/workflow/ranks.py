"""Joining a training job's MPI ranks."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from fedassay.errors import FedassayError


@dataclass(frozen=True)
class Ranks:
    communicator: Any = None
    on_node: int = 0
    """This rank's number among those of its node."""

    @property
    def is_first(self) -> bool:
        return not self.communicator or self.communicator.rank == 0

    def agree(self, value: Any) -> Any:
        return self.communicator.bcast(value) if self.communicator else value


@contextmanager
def joined(ranks: int) -> Iterator[Ranks]:
    """A rank that fails ends them all, since the others would wait for it for ever."""
    if ranks == 1:
        yield Ranks()
        return
    try:
        from mpi4py import MPI
    except (ImportError, RuntimeError):
        raise FedassayError(
            f"{ranks} ranks need MPI. Install fedassay with its mpi extra, or use one rank."
        ) from None
    world = MPI.COMM_WORLD
    if world.size != ranks:
        raise FedassayError(
            f"training was started for {ranks} ranks, and found itself in a world of {world.size}. "
            "The launcher does not match mpi4py's MPI library. Use that library's mpiexec, or "
            "srun with --mpi=pmi2."
        )
    if world.rank:
        logging.getLogger("fedassay").setLevel(logging.ERROR)
    try:
        yield Ranks(world, world.Split_type(MPI.COMM_TYPE_SHARED).rank)
    except BaseException as error:
        if isinstance(error, SystemExit):
            print(error.code, file=sys.stderr)
        else:
            traceback.print_exc()
        sys.stderr.flush()
        world.Abort(1)
