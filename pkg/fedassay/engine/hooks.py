"""What attacks, observers and defences see and return.

Each is a plain function with explicit state: it reads `context.state`, which is empty in the
first round, and returns the next one. A checkpoint holds that state.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from fedassay.engine.flat import FlatModel, Tensors
from fedassay.randomness import Streams


@dataclass(frozen=True)
class Context:
    """The round as a hook sees it. Row i of the updates belongs to `clients[i]`."""

    round: int
    """From 1."""
    clients: Tensor
    sizes: Tensor
    """Each row's declared number of training records."""
    population: int
    """How many clients the federation has, present or not."""
    weights: Tensor
    """`[rows, parameters]`: the weights from which each update starts."""
    model: FlatModel
    """`model.split(updates)` gives views by parameter name."""
    streams: Streams
    state: Tensors


@dataclass(frozen=True)
class Decision:
    """A defence's answer."""

    update: Tensor
    """`[parameters]`: what is added to the model."""
    accepted: Tensor | None = None
    """A boolean for each row; all by default. The others count as excluded."""
    state: Tensors = field(default_factory=dict)
    log: Tensors = field(default_factory=dict)
    """Named numbers for each row, which become columns of `decisions.csv`."""


@dataclass(frozen=True)
class Forgery:
    """What attackers send instead of their updates."""

    updates: Tensor
    """`[attackers present, parameters]`."""
    state: Tensors = field(default_factory=dict)


@dataclass(frozen=True)
class Attack:
    """The two things that attackers can do; either may be left out."""

    relabel: Callable[[Tensor, int, np.random.Generator], Tensor] | None = None
    """(an attacker's clean labels, number of classes, generator) → this round's labels."""
    forge: Callable[[Tensor, Tensor, Context], Forgery] | None = None
    """(everyone's updates, which rows are attackers', context) → what the attackers send."""


Defence = Callable[[Tensor, Context], Decision]
Observer = Callable[[Tensor, Context], Tensors]


def weighted_mean(updates: Tensor, sizes: Tensor, accepted: Tensor | None = None) -> Tensor:
    """FedAvg, Σ nᵢ uᵢ / Σ nᵢ, over the accepted rows. With none accepted, the model stays."""
    shares = sizes.float() if accepted is None else sizes.float() * accepted
    return shares / shares.sum().clamp(min=torch.finfo(torch.float32).tiny) @ updates
