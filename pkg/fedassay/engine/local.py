"""Local training: from the models that clients receive to the updates that they have made."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fedassay.engine.behaviour import Behaviour
from fedassay.engine.flat import Tensors
from fedassay.engine.noise import Noise
from fedassay.engine.optimiser import Optimiser
from fedassay.engine.records import Records
from fedassay.engine.rules import RuleAtWork
from fedassay.engine.sampling import Sampling
from fedassay.engine.state import State
from fedassay.engine.work import Drawn, Executor, Work
from fedassay.indexing import ranges
from fedassay.randomness import Streams


@dataclass(frozen=True)
class LocalTraining:
    executor: Executor
    records: Records
    shards: Sequence[np.ndarray]
    sampling: Sampling
    optimiser: Optimiser
    streams: Streams
    noise: Noise | None = None
    """Set for DP-SGD."""
    behaviours: Sequence[Behaviour] = ()

    def __post_init__(self) -> None:
        if self.sampling.poisson != (self.noise is not None):
            raise ValueError("Poisson sampling and record-level noise go together")

    def train(
        self,
        state: State,
        clients: np.ndarray,
        homes: np.ndarray,
        round: int,
        lr: float,
        rule: RuleAtWork | None = None,
    ) -> tuple[Tensor, Tensors]:
        """Each client's update to model `homes[i]`, on the device, and its buffers, on the host."""
        device, ids = self.records.device, torch.from_numpy(clients)
        start = state.weights if len(state.weights) == 1 else state.weights[homes]
        start = start.to(device).expand(len(clients), -1)
        buffers = {name: values[homes] for name, values in state.buffers.items()}
        if not len(clients):
            return start.clone(), buffers
        streams = self.noise.streams if self.noise else self.streams
        batches = self.sampling.draw(streams, clients, round)
        state.optimiser = {name: value.to(device) for name, value in state.optimiser.items()}
        is_everyone = len(clients) == len(self.shards)
        kept = {name: v if is_everyone else v[ids] for name, v in state.optimiser.items()}
        is_logged = "step_log" in state.activity
        work = Work(
            round=round,
            clients=clients,
            weights=start.clone(memory_format=torch.contiguous_format),
            buffers={name: values.to(device) for name, values in buffers.items()},
            optimiser=self.optimiser,
            optimiser_state=kept
            or self.optimiser.initial_state(len(clients), start.shape[1], device),
            lr=lr,
            batches=batches,
            held=self.poisoned(clients, round),
            streams=streams,
            noise=self.noise,
            expected_batch=self._expected_batch[ids],
            seconds=np.zeros(len(clients)),
            correct=rule.correct if rule and rule.rule.correct else None,
            step_log=torch.empty(len(batches.bounds) - 1, 2, device=device) if is_logged else None,
        )
        self.executor.train(work)
        for name in () if is_everyone else kept:
            state.optimiser[name][ids] = kept[name]
        steps = state.activity["steps"].numpy()
        if work.step_log is not None:
            places = np.repeat(clients, batches.steps), ranges(steps[clients], batches.steps)
            state.activity["step_log"].numpy()[places] = work.step_log.cpu().numpy()
            state.activity["seconds"].numpy()[clients, 0] += work.seconds
        steps[clients] += batches.steps
        return work.weights.sub_(start), {name: b.cpu() for name, b in work.buffers.items()}

    @cached_property
    def held(self) -> Drawn:
        rows = torch.from_numpy(np.concatenate(self.shards))
        return Drawn(rows, self.records.labels[rows])

    @cached_property
    def _expected_batch(self) -> Tensor:
        sizes = torch.from_numpy(self.sampling.expected_batch).float()
        return sizes[:, None].to(self.records.device)

    def poisoned(self, clients: np.ndarray, round: int) -> Drawn:
        held = self.held
        for behaviour in self.behaviours:
            bounds = np.cumsum([0, *map(len, self.shards)])
            held = behaviour.poison(
                held, bounds, clients, self.records.classes, self.streams, round
            )
        return held
