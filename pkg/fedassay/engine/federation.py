"""The round loop.

shards → client behaviour → local training → observer → defence → mixing → evaluation
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from fedassay.engine.aggregate import Mixing, aggregate, defend, finite_rows
from fedassay.engine.behaviour import Behaviour
from fedassay.engine.evaluate import Evaluator
from fedassay.engine.executors import choose_executor
from fedassay.engine.flat import CPU, FlatModel, Tensors
from fedassay.engine.hooks import Attack, CleanSet, Context, Defence, Observer
from fedassay.engine.local import LocalTraining
from fedassay.engine.noise import Noise
from fedassay.engine.optimiser import Optimiser
from fedassay.engine.records import Records
from fedassay.engine.sampling import Sampling
from fedassay.engine.sensitivity import refuse_own_state
from fedassay.engine.state import State
from fedassay.engine.world import World
from fedassay.errors import FedassayError
from fedassay.randomness import Streams


@dataclass
class Federation:
    """All that stays fixed through a run. `run` takes a `State` through the remaining rounds."""

    model: nn.Module
    records: Records
    """Training happens on their device."""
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
    behaviours: Sequence[Behaviour] = ()
    observers: Mapping[str, Observer] = field(default_factory=dict)
    defence: Defence | None = None
    """None is FedAvg."""
    clean_rows: np.ndarray | None = None
    clients_per_round: int | None = None
    evaluated: Sequence[int] | None = None
    """The rounds after which the models are tested; by default all, from 0."""
    test_folds: np.ndarray | None = None
    logs_steps: bool = False
    allow_stacked: bool = True
    initial_weights: Tensor | None = None
    """`[models, parameters]`, where they are not those of `model`."""
    world: World = field(default_factory=World)

    def __post_init__(self) -> None:
        if self.noise:
            refuse_own_state(self.model, self.records.blank)
        rounds = range(self.rounds + 1) if self.evaluated is None else self.evaluated
        self._evaluations = {round: place for place, round in enumerate(rounds)}

    @property
    def rounds(self) -> int:
        return len(self.learning_rates)

    @cached_property
    def flat(self) -> FlatModel:
        return FlatModel(self.model)

    @cached_property
    def local(self) -> LocalTraining:
        return LocalTraining(
            choose_executor(self.model, self.records, self.allow_stacked, bool(self.noise)),
            self.records,
            self.shards,
            self.sampling,
            self.optimiser,
            self.streams,
            None if self._noises_updates else self.noise,
            self.behaviours,
        )

    @cached_property
    def evaluator(self) -> Evaluator:
        aim = next((b.attack for b in self.behaviours if b.attack.target is not None), Attack())
        return Evaluator(
            self.local.executor, self.records, self.test_rows, self.test_folds, aim, self.world
        )

    @cached_property
    def owners(self) -> np.ndarray:
        return self.world.owners(self.sampling.steps_after(1))

    def initial_state(self) -> State:
        start, models, clients = FlatModel(self.model), self.mixing.models, len(self.shards)
        weights = start.weights if self.initial_weights is None else self.initial_weights
        state = State(0, weights.expand(models, -1).clone())
        state.buffers = {name: torch.stack([b] * models) for name, b in start.buffers.items()}
        if self.optimiser.keep_state:
            state.optimiser = self.optimiser.initial_state(clients, len(start.weights), CPU)
        state.activity["steps"] = torch.zeros(clients, dtype=torch.int64)
        if self.logs_steps:
            most = self.sampling.steps_after(self.rounds).max()
            state.activity["step_log"] = torch.zeros(clients, most, 2)
            state.activity["seconds"] = torch.zeros(clients, 2, dtype=torch.float64)
        for name in ("present", "excluded", "nonfinite"):
            state.decisions[name] = torch.zeros(self.rounds, clients, dtype=torch.bool)
        self._evaluate(state)
        return state

    def run(
        self, state: State | None = None, after_round: Callable[[State], None] | None = None
    ) -> State:
        """`state` and the result are whole. What `after_round` sees needs `whole` under MPI."""
        state = state or self.initial_state()
        for rows in (*state.optimiser.values(), *state.activity.values()):
            rows[self.owners != self.world.rank] = 0
        while state.round < self.rounds:
            self.play_round(state)
            if after_round:
                after_round(state)
        return self.whole(state)

    def whole(self, state: State) -> State:
        """The state with every rank's clients, as a checkpoint holds it. All ranks must call."""
        optimiser, activity = (
            {name: self.world.sum(rows) for name, rows in sorted(group.items())}
            for group in (state.optimiser, state.activity)
        )
        return replace(state, optimiser=optimiser, activity=activity)

    def play_round(self, state: State) -> None:
        round, world = state.round + 1, self.world
        present = self._participants(round)
        own = present[self.owners[present] == world.rank]
        updates, buffers, failed = self._send(state, own, round)
        sent = time.perf_counter()
        counts = np.bincount(self.owners[present], minlength=world.size).tolist()
        usable = torch.ones_like(failed) if self._noises_updates else ~failed
        failed, clients, context = world.gather(failed, counts), own, None
        # A silo that fails sends noise, and whether all did must not show in the model.
        if self._has_hooks and (self._noises_updates or not failed.all()):
            # Hooks need single updates. Every rank gathers them, and reaches the same decisions.
            buffers = {name: world.gather(values, counts) for name, values in buffers.items()}
            updates, clients, world = world.gather(updates, counts), present, World()
            context = self._context(state, clients, round)
            for behaviour in self.behaviours:
                behaviour.forge(state, updates, context)
            usable = finite_rows(updates, buffers)
            failed = failed | ~usable
        state.decisions["present"].numpy()[round - 1, present] = True
        state.decisions["nonfinite"].numpy()[round - 1, present] = failed.numpy()
        if not usable.all():
            updates, clients = updates[usable], clients[usable.numpy()]
            buffers = {name: values[usable] for name, values in buffers.items()}
            context = context and context.select(usable)
        if not failed.all() or (self._noises_updates and usable.any()):
            self._merge(state, updates, buffers, clients, context, world)
        if failed.all() and not any(behaviour.name == "attack" for behaviour in self.behaviours):
            # Under attack, a ruined model is the result.
            refuse_divergence(round)
        if self.logs_steps:
            state.activity["seconds"].numpy()[own, 1] += time.perf_counter() - sent
        state.round = round
        self._evaluate(state)

    def _merge(
        self,
        state: State,
        updates: Tensor,
        buffers: Tensors,
        clients: np.ndarray,
        context: Context | None,
        world: World,
    ) -> None:
        homes, sizes = self.mixing.home[clients], self.sizes[clients]
        if context:
            for name, observe in self.observers.items():
                state.set_hook(name, observe(updates, replace(context, state=state.of_hook(name))))
            if self.defence:
                sizes = sizes * defend(state, updates, context, self.defence, homes)
        averaged = None if self.defence else updates
        aggregate(state, averaged, buffers, sizes, homes, self.mixing, world)

    @property
    def _has_hooks(self) -> bool:
        return bool(self.defence or self.observers or any(b.attack.forge for b in self.behaviours))

    @property
    def _noises_updates(self) -> bool:
        return self.noise is not None and self.noise.level == "silo"

    def _participants(self, round: int) -> np.ndarray:
        if self.clients_per_round is None:
            return np.arange(len(self.shards))
        rng = self.streams.generator("participants", round=round)
        return np.sort(rng.choice(len(self.shards), self.clients_per_round, replace=False))

    def _send(self, state: State, own: np.ndarray, round: int) -> tuple[Tensor, Tensors, Tensor]:
        """The updates and buffers that leave these clients, and whose training failed."""
        lr = self.learning_rates[round - 1]
        updates, buffers = self.local.train(state, own, self.mixing.home[own], round, lr)
        # No noise covers a buffer, so under privacy none leaves its client.
        buffers = {} if self.noise else buffers
        failed = ~finite_rows(updates, buffers)
        if self.noise and self._noises_updates and len(own):
            # Staying silent would reveal something of the data; noise alone does not.
            updates[failed] = 0
            updates = self.noise.privatise_updates(updates, own, round)
        return updates, buffers, failed

    @cached_property
    def _declared(self) -> Sampling:
        return replace(self.sampling, sizes=self.sizes)

    def _context(self, state: State, clients: np.ndarray, round: int) -> Context:
        if self.mixing.models == 1:
            weights = state.weights.clone().expand(len(clients), -1)
        else:
            weights = state.weights[self.mixing.home[clients]]
        steps = self._declared.steps_after(round) - self._declared.steps_after(round - 1)
        noise = self.noise.multipliers * self.noise.clip if self.noise else np.zeros(len(steps))
        if self.sampling.poisson:
            lr = self.learning_rates[round - 1]
            noise = self.optimiser.drift(noise / self._declared.expected_batch, steps, lr)
        return Context(
            round=round,
            clients=torch.from_numpy(clients),
            sizes=torch.from_numpy(self.sizes[clients]),
            steps=torch.from_numpy(steps[clients]),
            noise=torch.from_numpy(noise[clients]).float(),
            population=len(self.shards),
            weights=weights,
            model=self.flat,
            streams=self.streams,
            clean=self._clean_set(state, round),
        )

    def _clean_set(self, state: State, round: int) -> CleanSet | None:
        if self.clean_rows is None or not len(self.clean_rows):
            return None
        rows, first = torch.from_numpy(self.clean_rows), np.zeros(1, np.int64)
        buffers = {name: values[:1].clone() for name, values in state.buffers.items()}
        start = State(state.round, state.weights[:1].clone(), buffers)
        start.activity["steps"] = torch.zeros(1, dtype=torch.int64)

        def logits(weights: Tensor) -> Tensor:
            shared = {name: b.expand(len(weights), *b.shape[1:]) for name, b in buffers.items()}
            return self.evaluator.predict(weights, shared, rows).mT

        def update() -> Tensor:
            sampling = replace(self.sampling, sizes=np.array([len(rows)]), poisson=False, rows=None)
            streams = Streams(self.streams.integer("server"))
            server = LocalTraining(
                self.local.executor, self.records, [rows.numpy()], sampling, self.optimiser, streams
            )
            return server.train(start, first, first, round, self.learning_rates[round - 1])[0][
                0
            ].cpu()

        return CleanSet(self.records.labels[rows], logits, update)

    def calibrate(self, state: State, calibration: Callable[[Tensor], Tensor]) -> None:
        """From now on, predict through `calibration`, and score the last round so too."""
        self.evaluator = replace(self.evaluator, calibration=calibration)
        self._evaluate(state)

    def _evaluate(self, state: State) -> None:
        if state.round not in self._evaluations:
            return
        for name, values in self.evaluator.score(state.weights, state.buffers).items():
            if name not in state.history:
                state.history[name] = values.new_full((len(self._evaluations), len(values)), np.nan)
            state.history[name][self._evaluations[state.round]] = values


def refuse_divergence(round: int) -> None:
    raise FedassayError(
        f"in round {round} every client's update was NaN or infinite: training has diverged. "
        "Lower training.lr, or scale the inputs."
    )
