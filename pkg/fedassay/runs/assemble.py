"""A study's settings, put together as the engine's `Federation`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn

from fedassay.attacks.labels import label_flip
from fedassay.data.augment import augment
from fedassay.data.dataset import Dataset
from fedassay.defences.oracle import oracle
from fedassay.defences.pid import pid
from fedassay.engine.aggregate import Mixing
from fedassay.engine.federation import Federation
from fedassay.engine.hooks import Attack, Defence
from fedassay.engine.noise import Noise
from fedassay.engine.optimiser import Optimiser, learning_rates
from fedassay.engine.records import Records
from fedassay.engine.sampling import Sampling
from fedassay.errors import FedassayError
from fedassay.inference.observer import observe
from fedassay.models.build import build_model
from fedassay.plugins import Plugin, is_plugin
from fedassay.randomness import Streams
from fedassay.runs.cohort import Cohort
from fedassay.topology.graphs import metropolis_weights


def assemble(cohort: Cohort, noise: Noise | None = None, weights: Path | None = None) -> Federation:
    """`weights` is the folder of a pretrained model, where the study's model starts from one."""
    settings, phase, shards = cohort.settings, cohort.phase, cohort.shards
    training, streams = settings.training, Streams(phase.seed)
    records = as_records(cohort.dataset, settings.data.augment)
    model = build_model(settings.model, records, streams.integer("model"), cohort.folder, weights)
    is_sgd = training.optimizer == "sgd"
    plain = Federation(
        model=model,
        records=records,
        shards=shards.train,
        sizes=shards.declared,
        test_rows=cohort.dataset.test_rows,
        sampling=replace(cohort.sampling, poisson=False),
        optimiser=Optimiser(
            training.optimizer,
            training.momentum if is_sgd else 0.0,
            training.weight_decay,
            keep_state=training.optimizer_state == "keep",
        ),
        learning_rates=learning_rates(
            training.initial_lr,
            training.rounds,
            training.schedule,
            training.milestones or (),
            training.gamma,
        ),
        streams=streams,
        mixing=_mixing(cohort),
        evaluate_every=training.rounds if phase.kind == "shadow" else training.evaluate_every,
        allow_stacked=training.executor == "auto",
    )
    if settings.server.pretrain_epochs:
        _pretrain(model, plain, shards.clean, settings.server.pretrain_epochs)
    if phase.kind == "pooled":
        # With local_steps, as many steps as all clients take together.
        steps = training.local_steps and training.local_steps * cohort.count
        return _central(plain, np.concatenate(shards.train), plain.sampling.local_epochs, steps)
    return replace(
        plain,
        sampling=cohort.sampling,
        noise=noise,
        attack=_attack(cohort),
        attackers=cohort.attackers.tolist(),
        observer=partial(observe, classes=records.classes) if phase.observed else None,
        defence=_defence(cohort),
        clients_per_round=training.clients_per_round,
    )


def as_records(dataset: Dataset, augmentations: list[str]) -> Records:
    info = dataset.info
    mean, std = (torch.tensor(v).view(-1, 1, 1) if v else None for v in (info.mean, info.std))
    return Records(
        torch.from_numpy(dataset.inputs),
        torch.from_numpy(dataset.labels),
        dataset.classes,
        mean,
        std,
        info.crop,
        partial(augment, steps=augmentations, crop=info.crop) if augmentations else None,
    )


def _central(like: Federation, rows: np.ndarray, epochs: int, steps: int | None) -> Federation:
    sizes = np.array([len(rows)])
    return replace(
        like,
        shards=[rows],
        sizes=sizes,
        sampling=Sampling(sizes, like.sampling.batch_size, epochs, steps),
        mixing=Mixing(np.zeros(1, np.int64)),
    )


def _pretrain(model: nn.Module, like: Federation, rows: np.ndarray, epochs: int) -> None:
    server = replace(_central(like, rows, epochs, None), learning_rates=like.learning_rates[:1])
    state = server.run()
    server.flat.load(state.weights, state.buffers, 0)
    model.load_state_dict(server.flat.module.state_dict())


def _mixing(cohort: Cohort) -> Mixing:
    mixing = cohort.settings.topology.mixing
    if cohort.phase.kind == "alone":
        return Mixing(np.arange(cohort.count))
    if mixing == "gossip":
        return Mixing(np.arange(cohort.count), metropolis_weights(cohort.graph))
    if mixing == "regions":
        totals = np.bincount(cohort.regions, cohort.shards.declared)
        return Mixing(cohort.regions, np.tile(totals / totals.sum(), (len(totals), 1)))
    return Mixing(np.zeros(cohort.count, np.int64))


def _attack(cohort: Cohort) -> Attack:
    attack = cohort.settings.attack
    if attack is None:
        return Attack()
    if not is_plugin(attack.name):
        return label_flip(attack.fraction)
    built = Plugin.find(attack.name, cohort.folder).load(attack.options)()
    if not isinstance(built, Attack):
        raise FedassayError(
            f"attack.name: {attack.name} returned a {type(built).__name__}. Return an Attack from "
            "fedassay.engine.hooks."
        )
    return built


def _defence(cohort: Cohort) -> Defence | None:
    defence = cohort.settings.defence
    match defence.name:
        case "mean":
            return None
        case "oracle":
            return partial(oracle, attackers=cohort.attackers.tolist())
        case "pid":
            return partial(pid, **{k: v for k, v in defence.resolved().items() if k != "name"})
    return Plugin.find(defence.name, cohort.folder).load(defence.options, "updates", "context")
