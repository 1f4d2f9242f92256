"""Joining a training job's MPI ranks."""

import logging
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from fedassay.engine.world import World
from fedassay.errors import FedassayError
from fedassay.runs.machine import Machine, choose_device
from fedassay.workflow.messages import plain_errors


@contextmanager
def joined(ranks: int, device: str) -> Iterator[Machine]:
    """This rank's machine. A rank that fails ends them all, or they would wait for it for ever."""
    if ranks == 1:
        yield Machine(device=choose_device(device))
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
        with plain_errors():
            on_node = world.Split_type(MPI.COMM_TYPE_SHARED).rank
            yield Machine(World(world), choose_device(device, on_node))
    except BaseException as error:
        if isinstance(error, SystemExit):
            print(error.code, file=sys.stderr)
        else:
            traceback.print_exc()
        sys.stderr.flush()
        world.Abort(1)
