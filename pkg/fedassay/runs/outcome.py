"""From a finished state to its record and its weights."""

from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from fedassay.declare import load
from fedassay.defences.evidence import KINDS, work_evidence
from fedassay.engine.federation import Federation
from fedassay.engine.state import State
from fedassay.files import atomic
from fedassay.models.card import Card
from fedassay.record import Record
from fedassay.runs.cohort import Cohort
from fedassay.runs.sharding import is_by_site

Columns = dict[str, np.ndarray]


def record_of(cohort: Cohort, federation: Federation, state: State) -> Record:
    shards, clients = cohort.shards, np.arange(cohort.count)
    history = {name: values.numpy() for name, values in sorted(state.history.items())}
    # A mean of equal numbers can differ from them in the last bit.
    models = federation.mixing.home if federation.mixing.models > 1 else [0]
    means = {n: v[:, models].mean(1) for n, v in history.items() if not n.startswith("fold")}
    record: Record = {
        "run": {
            "diverged": state.decisions["nonfinite"]
            .eq(state.decisions["present"])
            .all(1)
            .any()
            .numpy()
        },
        "rounds": _round_numbers(cohort, federation) | means,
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
    record["clients"] |= _other_sizes(cohort)
    if observer := cohort.phase.observer:
        seen = state.of_hook(observer.name)
        record["observed"] = load(observer.observed)(cohort, federation.flat, seen)
    if "work" in federation.observers:
        evidence = zip(KINDS, work_evidence(state.of_hook("work")).T.numpy(), strict=True)
        record["clients"] |= {f"evidence_against_{kind}": values for kind, values in evidence}
    if federation.logs_steps:
        record["activity"] = {name: values.numpy() for name, values in state.activity.items()}
    if cohort.phase.kind != "shadow":
        home = federation.mixing.home if federation.mixing.models > 1 else np.zeros_like(clients)
        by_model = {f"pooled_test_{name}": history[name][-1] for name in means} | selected(history)
        record["clients"] |= {name: values[home] for name, values in by_model.items()}
        _add_own_tests(record, cohort, federation, state, home)
    return record


def _other_sizes(cohort: Cohort) -> Columns:
    dataset, sizes = cohort.dataset, {}

    def patients(rows: np.ndarray) -> int:
        return len(np.unique(dataset.patients[rows]))

    if counts_patients := dataset.info.independent and dataset.info.names_patients:
        sizes["train_patients"] = np.array([patients(rows) for rows in cohort.shards.train])
    if cohort.settings.incentives and is_by_site(cohort.settings, dataset):
        rows = np.setdiff1d(dataset.train_rows, cohort.shards.clean)
        held = (rows[dataset.sites[rows] == site] for site in range(cohort.count))
        sizes["site_size"] = np.array([(patients if counts_patients else len)(own) for own in held])
    return sizes


def _round_numbers(cohort: Cohort, federation: Federation) -> Columns:
    rounds = np.array(federation.evaluated, np.int64)
    if cohort.schedule.ends is None:
        return {"round": rounds}
    return {"round": rounds, "epoch": np.append(0, cohort.schedule.periods + 1)[rounds]}


def selected(history: Columns) -> Columns:
    """Each model at its best evaluation. Each half of the held-out records validates for the
    other, so no record both chooses a round and scores it, and no agent gives up any data."""
    if "fold0_loss" not in history or "fold1_loss" not in history:
        return {}
    best = [np.nan_to_num(history[f"fold{n}_loss"], nan=np.inf).argmin(0) for n in (0, 1)]
    models = np.arange(len(best[0]))
    return {
        f"selected_{name}": np.mean(
            [history[f"fold{n}_{name}"][best[1 - n], models] for n in (0, 1)], 0
        )
        for name in ("loss", "accuracy")
    }


def _add_own_tests(
    record: Record, cohort: Cohort, federation: Federation, state: State, home: np.ndarray
) -> None:
    """Each client's model on its own test records."""
    dataset, tested = cohort.dataset, record["clients"]["test_size"]
    rows, owner = np.concatenate(cohort.shards.test), np.repeat(np.arange(cohort.count), tested)
    logits = np.empty((len(rows), dataset.classes), np.float32)
    for model in np.unique(home[owner]).tolist():
        own, alone = home[owner] == model, slice(model, model + 1)
        buffers = {name: values[alone] for name, values in state.buffers.items()}
        found = federation.evaluator.predict(state.weights[alone], buffers, torch.tensor(rows[own]))
        logits[own] = found[0].T.numpy()
    correct = np.bincount(owner, logits.argmax(1) == dataset.labels[rows], cohort.count)
    record["clients"]["accuracy"] = correct / np.where(tested, tested, np.nan)
    if cohort.phase.keeps_predictions:
        record["predictions"] = {
            "client": owner,
            "label": dataset.labels[rows],
            "patient": dataset.patients[rows],
            "logits": logits,
        }


def save_weights(federation: Federation, state: State, card: Card, path: Path) -> None:
    federation.flat.load(*state.mean_model(), 0)
    tensors = federation.flat.module.state_dict()
    with atomic(path) as scratch:
        tensors = {name: tensor.clone().contiguous() for name, tensor in tensors.items()}
        save_file(tensors, scratch, card.as_metadata())
