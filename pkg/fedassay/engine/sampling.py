"""Which records each local step uses. The sampler and the accountant both read `Sampling`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedassay.randomness import Streams


@dataclass(frozen=True)
class Batches:
    """One round's batches, end to end: client by client, then step by step."""

    positions: np.ndarray
    """Each drawn record's place among all shards laid end to end."""
    bounds: np.ndarray
    """Batch b is `positions[bounds[b] : bounds[b + 1]]`."""
    steps: np.ndarray
    """How many batches each client has."""

    @cached_property
    def first(self) -> np.ndarray:
        """The number of each client's first batch."""
        return np.cumsum(self.steps) - self.steps


@dataclass(frozen=True)
class Sampling:
    """An epoch of client i is s_i = ceil(n_i / B) steps.

    Shuffled batches run through one epoch after another, across rounds, and keep the short last
    batch. Poisson batches take each record independently at rate 1 / s_i, and may be empty.
    """

    sizes: np.ndarray
    batch_size: int
    local_epochs: int = 1
    local_steps: int | None = None
    poisson: bool = False

    @cached_property
    def steps_per_epoch(self) -> np.ndarray:
        return -(-self.sizes // self.batch_size)

    @cached_property
    def steps_per_round(self) -> np.ndarray:
        if self.local_steps is not None:
            return np.full(len(self.sizes), self.local_steps)
        return self.local_epochs * self.steps_per_epoch

    @cached_property
    def rate(self) -> np.ndarray:
        return 1 / self.steps_per_epoch

    @cached_property
    def expected_batch(self) -> np.ndarray:
        """What DP-SGD divides its noisy sum by. The drawn size would leak."""
        return self.sizes // self.steps_per_epoch

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    def draw(self, streams: Streams, clients: np.ndarray, round: int) -> Batches:
        draw = self._draw_poisson if self.poisson else self._draw_shuffled
        positions, lengths = draw(streams, clients, round)
        return Batches(positions, np.append(0, np.cumsum(lengths)), self.steps_per_round[clients])

    def _draw_shuffled(
        self, streams: Streams, clients: np.ndarray, round: int
    ) -> tuple[np.ndarray, np.ndarray]:
        pieces, lengths, batch = [], [], self.batch_size
        columns = (self.sizes, self.offsets, self.steps_per_epoch, self.steps_per_round)
        rows = zip(clients.tolist(), *(c[clients].tolist() for c in columns), strict=True)
        for client, size, offset, per_epoch, steps in rows:
            step, last = (round - 1) * steps, round * steps
            while step < last:
                epoch, skipped = divmod(step, per_epoch)
                taken = min(per_epoch - skipped, last - step)
                order = np.arange(offset, offset + size)
                streams.generator("shuffle", client, epoch).shuffle(order)
                piece = order[skipped * batch : (skipped + taken) * batch]
                pieces.append(piece)
                lengths += [batch] * (taken - 1) + [len(piece) - (taken - 1) * batch]
                step += taken
        return np.concatenate(pieces), np.array(lengths)

    def _draw_poisson(
        self, streams: Streams, clients: np.ndarray, round: int
    ) -> tuple[np.ndarray, np.ndarray]:
        sizes, steps = self.sizes[clients], self.steps_per_round[clients]
        rows = zip(
            clients.tolist(), (sizes * steps).tolist(), self.rate[clients].tolist(), strict=True
        )
        hits = [
            _successes(streams.generator("poisson", client, round), trials, rate)
            for client, trials, rate in rows
        ]
        owner = np.repeat(np.arange(len(clients)), [len(h) for h in hits])
        step, record = np.divmod(np.concatenate(hits), sizes[owner])
        batch = (np.cumsum(steps) - steps)[owner] + step
        return self.offsets[clients][owner] + record, np.bincount(batch, minlength=steps.sum())


def _successes(rng: np.random.Generator, trials: int, rate: float) -> np.ndarray:
    """Where Bernoulli trials succeed. Drawing the gaps costs O(successes), not O(trials)."""
    count = int(trials * rate + 3 * (trials * rate) ** 0.5) + 1
    hits = rng.geometric(rate, count).cumsum()
    while hits[-1] < trials:
        hits = np.append(hits, hits[-1] + rng.geometric(rate, count).cumsum())
    return hits[: hits.searchsorted(trials, "right")] - 1
