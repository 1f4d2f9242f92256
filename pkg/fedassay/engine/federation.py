"""The round loop.

shards → client behaviour → local training → observer → defence → mixing → evaluation
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from fedassay.engine.aggregate import Mixing, aggregate, finite_rows, select
from fedassay.engine.evaluate import METRICS, score
from fedassay.engine.flat import FlatModel, Tensors, seeded
from fedassay.engine.hooks import Attack, Context, Defence, Forgery, Observer
from fedassay.engine.loop import LoopExecutor
from fedassay.engine.noise import Noise, refuse_batch_statistics
from fedassay.engine.optimiser import Optimiser
from fedassay.engine.records import Records
from fedassay.engine.sampling import Sampling
from fedassay.engine.stacked import StackedExecutor, dense_layers
from fedassay.engine.state import State
from fedassay.engine.work import Executor, Work
from fedassay.errors import FedassayError
from fedassay.randomness import Streams


@dataclass
class Federation:
    """All that stays fixed through a run. `run` takes a `State` through the remaining rounds."""

    model: nn.Module
    records: Records
    shards: Sequence[np.ndarray]
    sizes: np.ndarray
    """The averaging weights: each client's declared number of records."""
    test_rows: np.ndarray
    sampling: Sampling
    optimiser: Optimiser
    learning_rates: Sequence[float]
    """One for each round."""
    streams: Streams
    mixing: Mixing
    noise: Noise | None = None
    attack: Attack = field(default_factory=Attack)
    attackers: Sequence[int] = ()
    observer: Observer | None = None
    defence: Defence | None = None
    """None is FedAvg."""
    clients_per_round: int | None = None
    evaluate_every: int = 1
    allow_stacked: bool = True

    def __post_init__(self) -> None:
        if self.noise:
            refuse_batch_statistics(self.model)
        if self.sampling.poisson != (self._record_noise is not None):
            raise ValueError("Poisson sampling and record-level noise go together")
        self.flat = FlatModel(self.model)
        self._rows = torch.from_numpy(np.concatenate(self.shards))
        self._labels = self.records.labels[self._rows]

    @property
    def rounds(self) -> int:
        return len(self.learning_rates)

    @cached_property
    def executor(self) -> Executor:
        if self.allow_stacked and (layers := dense_layers(self.model, self.records)):
            return StackedExecutor(layers, self.records)
        return LoopExecutor(self.model, self.records)

    def initial_state(self) -> State:
        start, models, clients = FlatModel(self.model), self.mixing.models, len(self.shards)
        state = State(0, start.weights.repeat(models, 1))
        state.buffers = {name: torch.stack([b] * models) for name, b in start.buffers.items()}
        if self.optimiser.keep_state:
            state.optimiser = self.optimiser.initial_state(clients, len(start.weights))
        for name in METRICS:
            state.history[name] = torch.full((self.rounds + 1,), torch.nan, dtype=torch.float64)
        state.history["steps"] = torch.zeros(clients, dtype=torch.int64)
        for name in ("present", "excluded", "nonfinite"):
            state.decisions[name] = torch.zeros(self.rounds, clients, dtype=torch.bool)
        self._evaluate(state)
        return state

    def run(
        self, state: State | None = None, after_round: Callable[[State], None] | None = None
    ) -> State:
        state = state or self.initial_state()
        while state.round < self.rounds:
            self.play_round(state)
            if after_round:
                after_round(state)
        return state

    def play_round(self, state: State) -> None:
        round = state.round + 1
        clients = self._participants(round)
        context = self._context(state, clients, round)
        updates, buffers = self._train(state, clients, context)
        finite = finite_rows(updates, buffers)
        if self.noise and self.noise.level == "silo":
            # Staying silent would reveal something of the data; noise alone does not.
            updates[~finite] = 0
            updates = self.noise.privatise_updates(updates, clients, round)
        self._forge(state, updates, context)
        usable = finite_rows(updates, buffers)
        if not (finite & usable).any():
            raise FedassayError(
                f"in round {round} every client's update was NaN or infinite: training has "
                "diverged. Lower training.lr, or scale the inputs."
            )
        state.decisions["present"][round - 1, context.clients] = True
        state.decisions["nonfinite"][round - 1, context.clients] = ~(finite & usable)
        if not usable.all():
            updates, context = updates[usable], select(context, usable)
            buffers = {name: values[usable] for name, values in buffers.items()}
        if self.observer:
            state.observer = self.observer(updates, replace(context, state=state.observer))
        aggregate(state, updates, buffers, context, self.defence, self.mixing)
        state.round = round
        if round % self.evaluate_every == 0 or round == self.rounds:
            self._evaluate(state)

    @property
    def _record_noise(self) -> Noise | None:
        return self.noise if self.noise and self.noise.level == "record" else None

    def _participants(self, round: int) -> np.ndarray:
        if self.clients_per_round is None:
            return np.arange(len(self.shards))
        rng = self.streams.generator("participants", round=round)
        return np.sort(rng.choice(len(self.shards), self.clients_per_round, replace=False))

    def _context(self, state: State, clients: np.ndarray, round: int) -> Context:
        if self.mixing.models == 1:
            weights = state.weights.clone().expand(len(clients), -1)
        else:
            weights = state.weights[self.mixing.home[clients]]
        ids, sizes = torch.from_numpy(clients), torch.from_numpy(self.sizes[clients])
        return Context(round, ids, sizes, len(self.shards), weights, self.flat, self.streams, {})

    def _train(self, state: State, clients: np.ndarray, context: Context) -> tuple[Tensor, Tensors]:
        """The clients' updates, and the buffers that they share."""
        round, ids, noise = context.round, context.clients, self._record_noise
        streams = noise.streams if noise else self.streams
        batches = self.sampling.draw(streams, clients, round)
        positions = torch.from_numpy(batches.positions)
        if self.optimiser.keep_state:
            optimiser_state = {name: value[ids] for name, value in state.optimiser.items()}
        else:
            optimiser_state = self.optimiser.initial_state(*context.weights.shape)
        work = Work(
            round=round,
            clients=clients,
            weights=context.weights.clone(memory_format=torch.contiguous_format),
            buffers={name: b[self.mixing.home[clients]] for name, b in state.buffers.items()},
            optimiser=self.optimiser,
            optimiser_state=optimiser_state,
            lr=self.learning_rates[round - 1],
            batches=batches,
            rows=self._rows.index_select(0, positions),
            labels=self._poisoned_labels(clients, round).index_select(0, positions),
            streams=streams,
            noise=noise,
            expected_batch=torch.from_numpy(self.sampling.expected_batch[clients]).float()[:, None],
        )
        self.executor.train(work)
        state.history["steps"][ids] += torch.from_numpy(batches.steps)
        for name, kept in state.optimiser.items():
            kept[ids] = optimiser_state[name]
        # No noise covers a buffer, so under privacy none leaves its client.
        return work.weights.sub_(context.weights), {} if self.noise else work.buffers

    def _poisoned_labels(self, clients: np.ndarray, round: int) -> Tensor:
        if not self.attack.relabel:
            return self._labels
        labels = self._labels.clone()
        for client in np.intersect1d(clients, self.attackers).astype(int).tolist():
            own = labels.narrow(0, int(self.sampling.offsets[client]), len(self.shards[client]))
            rng = self.streams.generator("relabel", client, round)
            poisoned = self.attack.relabel(own.clone(), self.records.classes, rng)
            if getattr(poisoned, "shape", None) != own.shape or not (
                0 <= poisoned.min() <= poisoned.max() < self.records.classes
            ):
                raise FedassayError(
                    f"attack: relabel must return {len(own)} labels from 0 to "
                    f"{self.records.classes - 1}, one for each that it was given."
                )
            own.copy_(torch.as_tensor(poisoned))
        return labels

    def _forge(self, state: State, updates: Tensor, context: Context) -> None:
        if not self.attack.forge:
            return
        attacking = torch.from_numpy(np.isin(context.clients.numpy(), self.attackers))
        if not attacking.any():
            return
        with seeded(self.streams.integer("forge", round=context.round)):
            forgery = self.attack.forge(updates, attacking, replace(context, state=state.attack))
        shape = [int(attacking.sum()), updates.shape[1]]
        if not (
            isinstance(forgery, Forgery)
            and list(forgery.updates.shape) == shape
            and all(isinstance(value, Tensor) for value in forgery.state.values())
        ):
            raise FedassayError(
                f"attack: in round {context.round} forge must return a Forgery with updates of "
                f"shape {shape}, and only tensors in its state."
            )
        updates[attacking] = forgery.updates.detach().to(updates.dtype)
        state.attack = forgery.state

    def _evaluate(self, state: State) -> None:
        scores = score(self.flat, state, self.records, torch.from_numpy(self.test_rows))
        # A mean of equal numbers can differ from them in the last bit.
        home = self.mixing.home if self.mixing.models > 1 else [0]
        for name, values in scores.items():
            state.history[name][state.round] = values[home].mean()
