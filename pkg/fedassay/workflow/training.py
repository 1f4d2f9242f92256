"""One training job: take each phase from the store, training it first if need be."""

import gc
import logging
import time
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fedassay.data.dataset import open_dataset
from fedassay.data.shards import Shards
from fedassay.errors import FedassayError
from fedassay.files import atomic
from fedassay.progress import Progress
from fedassay.runs.cohort import Cohort
from fedassay.runs.groups import groups
from fedassay.runs.store import Entry, Group
from fedassay.study.phases import Phase
from fedassay.workflow.fingerprints import fingerprint, phase_files
from fedassay.workflow.markers import FINISHED, mark, running
from fedassay.workflow.paths import STORE
from fedassay.workflow.ranks import Ranks

log = logging.getLogger(__name__)
_open_dataset = cache(open_dataset)


@dataclass(frozen=True)
class _Wanted:
    cohort: Cohort
    entry: Entry
    marker: Path


def train_job(job: dict[str, Any], output: Path, ranks: Ranks, device: str) -> None:
    label, started, trained, done = output.name.rpartition(".")[0], time.monotonic(), 0, 0
    _check_versions(job["versions"])
    wanted = [_resolve(job, phase) for phase in job["phases"]]
    progress = Progress(label, len(wanted), "run")
    for places in groups([one.cohort for one in wanted]):
        members = [wanted[place] for place in places]
        name = f"{label} run {done + 1}" + (f" to {done + len(places)}" if places[1:] else "")
        trained += _train_missing(members, name, job["fresh"], ranks, device)
        done += len(places)
        progress.update(done)
    if ranks.is_first:
        with atomic(output) as scratch:
            scratch.mkdir()
            for one in wanted:
                one.entry.copy_to(scratch, one.cohort.phase.key)
    seconds = time.monotonic() - started
    log.info("%s: trained %d, reused %d, in %.0f s", label, trained, done - trained, seconds)


def _check_versions(planned: dict[str, str]) -> None:
    """Results are stored under the versions that were planned, perhaps on another host."""
    for name, expected in planned.items():
        if (found := version(name)).partition("+")[0] != expected.partition("+")[0]:
            raise FedassayError(
                f"this job was planned for {name} {expected}, and runs with {found}. If you name "
                "a prebuilt image, build it from this checkout. Otherwise start the workflow again."
            )


def _resolve(job: dict[str, Any], wanted: dict[str, Any]) -> _Wanted:
    folder, phase = Path(job["study"]).parent, Phase(**wanted["phase"])
    if phase_files(phase, folder) != wanted["files"]:
        raise FedassayError("a file that the study names changed while it ran. Start it again.")
    shards = Shards.load(Path(job["shards"], f"{phase.key}.npz"))
    weights = Path(wanted["weights"]["folder"]) if wanted["weights"] else None
    cohort = Cohort(phase, _open_dataset(Path(wanted["dataset"])), shards, folder, weights)
    uses = [job["code"], job["versions"], wanted["files"], weights and fingerprint(weights)]
    entry = Entry.of(STORE, phase, cohort.dataset, shards, uses)
    return _Wanted(cohort, entry, Path(wanted["marker"]))


@cache
def _import_torch() -> None:
    """Collecting garbage among its lasting objects would take a quarter of the time."""
    gc.disable()
    import_module("torch")
    gc.freeze()
    gc.enable()


def _train_missing(
    members: list[_Wanted], name: str, fresh: bool, ranks: Ranks, device: str
) -> int:
    group = Group([one.entry for one in members])
    with group.locked() if ranks.is_first else nullcontext():
        identities = ranks.agree(group.begin(fresh) if ranks.is_first else None)
        if missing := [one for one in members if one.entry.identity in identities]:
            with running([one.marker for one in missing], ranks.is_first):
                # Only now is torch worth importing.
                _import_torch()
                from fedassay.engine.world import World
                from fedassay.runs.machine import Machine, choose_device
                from fedassay.runs.train import train

                machine = Machine(World(ranks.communicator), choose_device(device, ranks.on_node))
                train([(one.cohort, one.entry) for one in missing], group.checkpoint, name, machine)
        if ranks.is_first:
            group.end()
            for one in members:
                mark(one.marker, FINISHED)
    return len(missing)
