"""Training one phase to its end, from its checkpoint if there is one."""

import logging
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from safetensors.torch import save_file

from fedassay.engine.evaluate import METRICS, predict, score
from fedassay.engine.federation import Federation
from fedassay.engine.noise import Noise
from fedassay.engine.state import State, load_checkpoint, save_checkpoint
from fedassay.files import atomic
from fedassay.inference.observer import summaries
from fedassay.privacy.secret import run_secret
from fedassay.progress import Progress
from fedassay.randomness import Streams
from fedassay.runs.assemble import assemble
from fedassay.runs.cohort import Cohort
from fedassay.runs.record import Record, save_record
from fedassay.runs.store import Entry

if TYPE_CHECKING:
    from fedassay.runs.noise_plan import NoisePlan

log = logging.getLogger(__name__)


def train(cohort: Cohort, entry: Entry, name: str, weights: Path | None = None) -> None:
    """Fill the store's `entry`. The record is written last, and marks it as finished."""
    federation, plan = prepare(cohort, entry.identity, weights)
    state = load_checkpoint(entry.checkpoint)
    if state:
        log.info("%s: resuming after round %d", name, state.round)
    progress = Progress(name, federation.rounds, "round", state.round if state else 0)
    interval = float(os.environ.get("FEDASSAY_CHECKPOINT_SECONDS", 60))
    saved = time.monotonic()

    def after_round(state: State) -> None:
        nonlocal saved
        if time.monotonic() - saved >= interval:
            save_checkpoint(state, entry.checkpoint)
            saved = time.monotonic()
        progress.update(state.round)

    state = federation.run(state, after_round)
    record = _record(cohort, federation, state, plan)
    record["run"]["identity"] = np.array(entry.identity)
    if cohort.phase.kind == "federated":
        _save_weights(federation, state, entry.weights)
    save_record(record, entry.record)
    entry.checkpoint.unlink(missing_ok=True)


def prepare(
    cohort: Cohort, identity: str, weights: Path | None = None
) -> tuple[Federation, "NoisePlan | None"]:
    privacy = cohort.settings.privacy
    if not privacy:
        return assemble(cohort, None, weights), None
    # The accountants take over a second to import.
    from fedassay.runs.noise_plan import NoisePlan

    plan = NoisePlan(cohort, privacy)
    secret = b"" if cohort.settings.data.is_public else run_secret(identity)
    noise = Noise(privacy.level, privacy.clip, plan.multipliers, Streams(cohort.phase.seed, secret))
    return assemble(cohort, noise, weights), plan


def _record(
    cohort: Cohort, federation: Federation, state: State, plan: "NoisePlan | None"
) -> Record:
    shards, clients = cohort.shards, np.arange(cohort.count)
    record: Record = {
        "run": {},
        "rounds": {name: state.history[name].numpy() for name in METRICS},
        "decisions": {name: values.numpy() for name, values in state.decisions.items()},
        "clients": {
            "client": np.array(shards.names),
            "train_size": shards.sizes,
            "test_size": np.array([len(rows) for rows in shards.test]),
            "attacker": np.isin(clients, cohort.attackers),
            "free_rider": np.isin(clients, cohort.free_riders),
            "declared_size": shards.declared,
        },
    }
    if cohort.phase.observed:
        names, features = summaries(state.observer, federation.flat, federation.records.classes)
        record["observed"] = {
            "names": np.array(names),
            "features": features,
            "class_counts": shards.class_counts(cohort.dataset.labels, cohort.dataset.classes),
            "degree": cohort.degrees,
            "region": cohort.regions,
        }
    if cohort.phase.kind != "shadow":
        _add_test_results(record, cohort, federation, state)
        if plan:
            is_record_level = plan.privacy.level == "record"
            steps = state.history["steps"] if is_record_level else state.decisions["present"].sum(0)
            record["clients"] |= plan.client_columns(steps.numpy())
            record["run"] |= plan.run_columns()
    return record


def _add_test_results(record: Record, cohort: Cohort, federation: Federation, state: State) -> None:
    """Each client's model, on its own test records and on the pooled ones."""
    dataset, model, records = cohort.dataset, federation.flat, federation.records
    home = federation.mixing.home if federation.mixing.models > 1 else np.zeros(cohort.count, int)
    rows = np.concatenate(cohort.shards.test)
    owner = np.repeat(np.arange(cohort.count), record["clients"]["test_size"])
    logits = torch.empty(len(rows), dataset.classes)
    for row in np.unique(home[owner]).tolist():
        own = torch.from_numpy(home[owner] == row)
        logits[own] = predict(model, state, row, records, torch.from_numpy(rows)[own])
    correct = np.bincount(owner, logits.argmax(1).numpy() == dataset.labels[rows], cohort.count)
    tested = record["clients"]["test_size"]
    record["clients"]["accuracy"] = correct / np.where(tested, tested, np.nan)
    scores = score(model, state, records, torch.from_numpy(dataset.test_rows))
    record["clients"] |= {
        f"pooled_test_{name}": values.numpy()[home] for name, values in scores.items()
    }
    if cohort.phase.keeps_predictions:
        record["predictions"] = {
            "client": owner,
            "label": dataset.labels[rows],
            "patient": dataset.patients[rows],
            "logits": logits.numpy(),
        }


def _save_weights(federation: Federation, state: State, path: Path) -> None:
    """Under gossip, the mean of the clients' models."""
    buffers = {name: b.double().mean(0, keepdim=True) for name, b in state.buffers.items()}
    federation.flat.load(state.weights.mean(0, keepdim=True), buffers, 0)
    tensors = federation.flat.module.state_dict()
    with atomic(path) as scratch:
        save_file({name: tensor.clone().contiguous() for name, tensor in tensors.items()}, scratch)
