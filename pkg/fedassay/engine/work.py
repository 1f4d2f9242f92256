"""One round's local training, as both executors receive it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from torch import Tensor

from fedassay.engine.flat import Tensors
from fedassay.engine.noise import Noise
from fedassay.engine.optimiser import Optimiser
from fedassay.engine.sampling import Batches
from fedassay.randomness import Streams


@dataclass(frozen=True)
class Work:
    """Row i of `weights`, `buffers` and `optimiser_state` is `clients[i]`'s, trained in place."""

    round: int
    clients: np.ndarray
    weights: Tensor
    buffers: Tensors
    optimiser: Optimiser
    optimiser_state: Tensors
    lr: float
    batches: Batches
    rows: Tensor
    """The data set's row for each of `batches.positions`."""
    labels: Tensor
    """The label for each of `batches.positions`, after any poisoning."""
    streams: Streams
    noise: Noise | None
    """Set for DP-SGD: each step uses (Σ clipped gradients + noise) / `expected_batch`."""
    expected_batch: Tensor

    def optimiser_rows(self, rows: slice | Tensor) -> Tensors:
        return {name: value[rows] for name, value in self.optimiser_state.items()}


class Executor(Protocol):
    def train(self, work: Work) -> None: ...
