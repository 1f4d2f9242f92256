"""Label poisoning."""

import math

import numpy as np
import torch
from torch import Tensor

from fedassay.engine.hooks import Attack


def label_flip(fraction: float) -> Attack:
    """Each round, ⌊ρ·n⌋ of an attacker's clean labels, drawn afresh, go from y to (y + 1) mod k."""

    def relabel(labels: Tensor, classes: int, rng: np.random.Generator) -> Tensor:
        count = math.floor(fraction * len(labels) + 1e-9)
        chosen = torch.from_numpy(rng.permutation(len(labels))[:count])
        return labels.index_put((chosen,), (labels[chosen] + 1) % classes)

    return Attack(relabel=relabel)
