"""Clipping and Gaussian noise, for single records (DP-SGD) and for whole updates."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fedassay.errors import FedassayError
from fedassay.randomness import Streams


@dataclass(frozen=True)
class Noise:
    """Client i adds N(0, (multipliers[i] · clip)² I) to each clipped sum, or clipped update."""

    level: str
    clip: float
    multipliers: np.ndarray
    streams: Streams
    """For the noise and, at record level, the batches: both must be unknown to an observer."""

    def generators(self, clients: np.ndarray, round: int) -> list[np.random.Generator]:
        return [self.streams.generator("noise", client, round) for client in clients.tolist()]

    def deviations(self, clients: np.ndarray) -> Tensor:
        return torch.from_numpy(self.multipliers[clients] * self.clip).float()[:, None]

    def clip_factors(self, norms: Tensor) -> Tensor:
        return (self.clip / (norms + 1e-6)).clamp_(max=1)

    def privatise_updates(self, updates: Tensor, clients: np.ndarray, round: int) -> Tensor:
        clipped = updates * self.clip_factors(updates.norm(dim=1, keepdim=True))
        draws = standard_normal(self.generators(clients, round), updates.shape[1])
        return clipped.addcmul_(draws, self.deviations(clients))


def standard_normal(generators: Sequence[np.random.Generator], size: int) -> Tensor:
    """The next `size` draws of each generator, a row each."""
    draws = np.empty((len(generators), size), np.float32)
    for generator, row in zip(generators, draws, strict=True):
        generator.standard_normal(out=row, dtype=np.float32)
    return torch.from_numpy(draws)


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
