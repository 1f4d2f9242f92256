"""Attacks on the training data. Each round, they start again from an attacker's clean labels."""

import math

import numpy as np
import torch
from torch import Tensor

from fedassay.engine.hooks import Attack
from fedassay.errors import FedassayError

TRIGGER_VALUE = 2.0
"""In the model's scaled inputs: a bright pixel, or a feature two deviations above its mean."""
TRIGGER_FEATURES = 3


def label_flip(
    fraction: float = 1.0, flip: str = "shift", source: int | None = None, target: int = 0
) -> Attack:
    """⌊ρ·n⌋ labels, drawn afresh, go from y to (y + 1) mod k, or to a random other class."""
    if source is not None:
        return targeted_flip(fraction, source, target)
    randomly = flip == "random"

    def relabel(labels: Tensor, classes: int, rng: np.random.Generator) -> Tensor:
        chosen = _sample(torch.arange(len(labels)), fraction, rng)
        shift = torch.from_numpy(rng.integers(1, classes, len(chosen))) if randomly else 1
        return labels.index_put((chosen,), (labels[chosen] + shift) % classes)

    return Attack(relabel=relabel)


def targeted_flip(fraction: float, source: int, target: int) -> Attack:
    """A share ρ of the labels `source` become `target`."""
    if source == target:
        raise FedassayError("attack.target: is the source too. Name another class.")

    def relabel(labels: Tensor, classes: int, rng: np.random.Generator) -> Tensor:
        return labels.index_fill(
            0, _sample((labels == source).nonzero()[:, 0], fraction, rng), target
        )

    return Attack(relabel=relabel, source=source, target=target)


def backdoor(fraction: float = 0.5, target: int = 0) -> Attack:
    """A share ρ of the other classes' records get a trigger and the label `target` (Gu et al.,
    2017)."""

    def relabel(labels: Tensor, classes: int, rng: np.random.Generator) -> Tensor:
        return labels.index_fill(
            0, _sample((labels != target).nonzero()[:, 0], fraction, rng), target
        )

    return Attack(relabel=relabel, stamp=stamp_trigger, target=target)


def stamp_trigger(inputs: Tensor) -> Tensor:
    """A square in an image's top left corner, a seventh of its side; or the first features."""
    if inputs.dim() == 2:
        inputs[:, :TRIGGER_FEATURES] = TRIGGER_VALUE
    else:
        side = max(2, inputs.shape[-1] // 7)
        inputs[..., :side, :side] = TRIGGER_VALUE
    return inputs


def _sample(places: Tensor, fraction: float, rng: np.random.Generator) -> Tensor:
    count = math.floor(fraction * len(places) + 1e-9)
    return places[torch.from_numpy(rng.permutation(len(places))[:count])]
