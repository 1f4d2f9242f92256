"""One training job: take each phase from the store, training it first if need be."""

import logging
import time
from pathlib import Path
from typing import Any

from fedassay.data.dataset import open_dataset
from fedassay.data.shards import Shards
from fedassay.errors import FedassayError
from fedassay.files import atomic
from fedassay.progress import Progress
from fedassay.runs.cohort import Cohort
from fedassay.runs.store import Entry
from fedassay.study.phases import Phase
from fedassay.workflow.fingerprints import fingerprint, training_files
from fedassay.workflow.paths import STORE

log = logging.getLogger(__name__)


def train_group(job: dict[str, Any], output: Path) -> None:
    folder, started, trained = Path(job["study"]).parent, time.monotonic(), 0
    label = output.name.rpartition(".")[0]
    progress, entries = Progress(label, len(job["phases"]), "run"), {}
    for wanted in job["phases"]:
        phase = Phase(**wanted["phase"])
        if training_files(phase.settings, folder) != wanted["files"]:
            raise FedassayError("a file that the study names changed while it ran. Start it again.")
        shards = Shards.load(Path(job["shards"], f"{phase.key}.npz"))
        cohort = Cohort(phase, open_dataset(Path(wanted["dataset"])), shards, folder)
        weights = Path(wanted["weights"]["folder"]) if wanted["weights"] else None
        uses = [job["code"], job["versions"], wanted["files"], weights and fingerprint(weights)]
        entry = entries[phase.key] = Entry.of(STORE, phase, cohort.dataset, shards, uses)
        if job["fresh"]:
            entry.forget()
        if not entry.record.exists():
            # Only now is torch worth importing.
            from fedassay.runs.train import train

            train(cohort, entry, f"{label} {phase.kind} run {len(entries)}", weights)
            trained += 1
        progress.update(len(entries))
    with atomic(output) as scratch:
        scratch.mkdir()
        for key, entry in entries.items():
            entry.copy_to(scratch, key)
    seconds = time.monotonic() - started
    log.info(
        "%s: trained %d, reused %d, in %.0f s", label, trained, len(entries) - trained, seconds
    )
