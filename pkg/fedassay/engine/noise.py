"""Clipping and Gaussian noise, for single records (DP-SGD) and for whole updates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedassay.randomness import Streams, gaussian, uniform

DRAWN_AT_ONCE = 2**18


@dataclass(frozen=True)
class Noise:
    """Client i adds N(0, (multipliers[i] · clip)² I) to each clipped sum, or clipped update."""

    level: str
    clip: float
    multipliers: np.ndarray
    streams: Streams
    """For the noise and, at record level, the batches: both must be unknown to an observer."""
    cohort: float | None = None
    """Set for central DP-FedAvg (McMahan et al., 2018): the expected number of clients in a round.
    Each attends with probability cohort / clients, and a trusted server adds the noise, once."""

    def draws(
        self, clients: np.ndarray, round: int, steps: np.ndarray, size: int
    ) -> Iterator[Tensor]:
        """Each step's `[clients still training, size]` noise. `steps` must not rise."""
        take = self.streams.sources("noise", clients, np.full(len(clients), round))
        deviations = (self.multipliers[clients] * self.clip).astype(np.float32)
        # AES gives its words in twos.
        pairs = 2 * -(-size // 4) if self.streams.secret else -(-size // 2)
        span = max(1, DRAWN_AT_ONCE // (len(clients) * size))
        for start in range(0, steps[0], span):
            taken = np.minimum(steps[steps > start] - start, span)
            scales = np.repeat(deviations[: len(taken)], taken)
            noise = gaussian(take(taken * pairs).reshape(-1, pairs), scales)[:, :size]
            first = np.cumsum(taken) - taken
            for step in range(taken[0]):
                yield torch.from_numpy(noise if span == 1 else noise[first[taken > step] + step])

    def clip_factors(self, norms: Tensor) -> Tensor:
        """0 for a norm that is NaN or infinite."""
        return (self.clip / (norms + 1e-6)).clamp_(max=1).nan_to_num_(0)

    def privatise_updates(self, updates: Tensor, clients: np.ndarray, round: int) -> Tensor:
        clipped = updates * self.clip_factors(updates.norm(dim=1, keepdim=True))
        if self.cohort:
            return clipped
        (noise,) = self.draws(clients, round, np.ones_like(clients), updates.shape[1])
        return clipped.add_(noise.to(clipped.device))

    def of_server(self, round: int, size: int) -> Tensor:
        """What a trusted server adds to the mean update."""
        assert self.cohort
        return (
            next(self.draws(np.zeros(1, np.int64), round, np.ones(1, np.int64), size)) / self.cohort
        )

    def attendance(self, round: int) -> np.ndarray:
        """The clients that a trusted server samples, which is its secret."""
        assert self.cohort
        clients = np.arange(len(self.multipliers))
        draws = uniform(self.streams.keyed("participants", clients, 1, round=round)[:, 0])
        return clients[draws < self.cohort / len(clients)]


def zero_nonfinite(norms: Tensor, parts: Iterable[Tensor]) -> None:
    """Make the `parts` of per-record gradients finite, since 0 · NaN would ruin the whole sum.
    Their records' clip factors are 0. On a device, finding out would cost more than doing it."""
    if not (norms.is_cpu and norms.sum().isfinite()):
        for part in parts:
            part.nan_to_num_(0, 0, 0)
