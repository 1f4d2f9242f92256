"""Clipping and Gaussian noise, for single records (DP-SGD) and for whole updates."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fedassay.errors import FedassayError
from fedassay.randomness import Streams

DRAWN_AT_ONCE = 2**18


@dataclass(frozen=True)
class Noise:
    """Client i adds N(0, (multipliers[i] · clip)² I) to each clipped sum, or clipped update."""

    level: str
    clip: float
    multipliers: np.ndarray
    streams: Streams
    """For the noise and, at record level, the batches: both must be unknown to an observer."""

    def draws(
        self, clients: np.ndarray, round: int, steps: np.ndarray, size: int
    ) -> Iterator[Tensor]:
        """Each step's `[clients still training, size]` noise. `steps` must not rise."""
        sources = [self.streams.bits("noise", client, round) for client in clients.tolist()]
        deviations = (self.multipliers[clients] * self.clip).astype(np.float32)
        pairs = -(-size // 2)
        span = max(1, DRAWN_AT_ONCE // (len(clients) * size))
        for start in range(0, steps[0], span):
            taken = np.minimum(steps[steps > start] - start, span)
            wanted = zip(sources, (taken * pairs).tolist(), strict=False)
            words = np.concatenate([source.random_raw(count) for source, count in wanted])
            scales = np.repeat(deviations[: len(taken)], taken)
            noise = gaussian(words.reshape(-1, pairs), scales)[:, :size]
            first = np.cumsum(taken) - taken
            for step in range(taken[0]):
                yield torch.from_numpy(noise if span == 1 else noise[first[taken > step] + step])

    def clip_factors(self, norms: Tensor) -> Tensor:
        return (self.clip / (norms + 1e-6)).clamp_(max=1)

    def privatise_updates(self, updates: Tensor, clients: np.ndarray, round: int) -> Tensor:
        clipped = updates * self.clip_factors(updates.norm(dim=1, keepdim=True))
        (noise,) = self.draws(clients, round, np.ones_like(clients), updates.shape[1])
        return clipped.add_(noise.to(clipped.device))


def gaussian(words: np.ndarray, deviations: np.ndarray) -> np.ndarray:
    """Two normal draws from each 64-bit word, by Box and Muller: three times as fast as NumPy's
    own. The tails end at 6.66 deviations."""
    rows, pairs = words.shape
    halves = words.view(np.int32).reshape(rows, 2, pairs)
    radius, angle = halves[:, 0].astype(np.float32), halves[:, 1].astype(np.float32)
    np.abs(radius, out=radius)
    radius += 0.5
    radius *= 2.0**-31
    np.log(radius, out=radius)
    radius *= -2 * deviations[:, None] ** 2
    np.sqrt(radius, out=radius)
    angle *= np.pi * 2.0**-31
    draws = np.empty((rows, 2, pairs), np.float32)
    np.multiply(radius, np.cos(angle), out=draws[:, 0])
    np.multiply(radius, np.sin(angle), out=draws[:, 1])
    return draws.reshape(rows, -1)


def refuse_batch_statistics(model: nn.Module) -> None:
    for name, layer in model.named_modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm) or getattr(
            layer, "track_running_stats", False
        ):
            raise FedassayError(
                f"model: layer '{name}' ({type(layer).__name__}) keeps statistics of the records "
                "that no noise covers, so it cannot train with privacy. Replace it with "
                "nn.GroupNorm after a convolution, or nn.LayerNorm in a tabular model."
            )
