"""Attacks on the labels. Each round, they start again from an attacker's clean labels."""

import math

import numpy as np
import torch
from torch import Tensor

from fedassay.engine.hooks import Attack
from fedassay.errors import FedassayError


def label_flip(
    fraction: float = 1.0, flip: str = "shift", source: int | None = None, target: int = 0
) -> Attack:
    """⌊ρ·n⌋ labels, drawn afresh, go from y to (y + 1) mod k, or to a random other class."""
    if source is not None:
        return targeted_flip(fraction, source, target)
    if not fraction:
        return Attack()
    randomly = flip == "random"

    def relabel(labels: Tensor, classes: int, rng: np.random.Generator) -> Tensor:
        chosen, flipped = (
            sample(torch.arange(len(labels)), fraction, rng).numpy(),
            labels.numpy().copy(),
        )
        shift = rng.integers(1, classes, len(chosen)) if randomly else 1
        flipped[chosen] = (flipped[chosen] + shift) % classes
        return torch.from_numpy(flipped)

    return Attack(relabel=relabel)


def targeted_flip(fraction: float, source: int, target: int) -> Attack:
    """A share ρ of the labels `source` become `target`."""
    if source == target:
        raise FedassayError("attack.target: is the source too. Name another class.")

    def relabel(labels: Tensor, classes: int, rng: np.random.Generator) -> Tensor:
        return labels.index_fill(
            0, sample((labels == source).nonzero()[:, 0], fraction, rng), target
        )

    return Attack(relabel=relabel, source=source, target=target)


def sample(places: Tensor, fraction: float, rng: np.random.Generator) -> Tensor:
    """⌊fraction·n⌋ of the n places."""
    count = math.floor(fraction * len(places) + 1e-9)
    return torch.from_numpy(places.numpy()[rng.permutation(len(places))[:count]])
