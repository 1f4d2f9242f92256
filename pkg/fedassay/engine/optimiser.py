"""SGD and Adam on `[clients, parameters]` tensors, with the arithmetic of `torch.optim`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from fedassay.engine.flat import Tensors

ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-8


@dataclass(frozen=True)
class Optimiser:
    """With g = gradient + weight_decay · w:

    SGD:  v ← momentum · v + g;  w ← w − lr · v.
    Adam: m ← β₁m + (1 − β₁)g;  v ← β₂v + (1 − β₂)g²;
          w ← w − lr · m / (1 − β₁ᵗ) / (√(v / (1 − β₂ᵗ)) + 1e-8).
    """

    name: str = "sgd"
    momentum: float = 0.0
    weight_decay: float = 0.0
    keep_state: bool = False

    def initial_state(self, clients: int, parameters: int) -> Tensors:
        if self.name == "adam":
            return {
                "mean": torch.zeros(clients, parameters),
                "square": torch.zeros(clients, parameters),
                "steps": torch.zeros(clients, 1, dtype=torch.float64),
            }
        return {"velocity": torch.zeros(clients, parameters)} if self.momentum else {}

    def step(self, weights: Tensor, gradient: Tensor, state: Tensors, lr: float) -> None:
        """Update `weights` and `state` in place."""
        if self.weight_decay:
            gradient = gradient.add(weights, alpha=self.weight_decay)
        if self.name == "adam":
            beta1, beta2 = ADAM_BETAS
            steps = state["steps"].add_(1)
            state["mean"].lerp_(gradient, 1 - beta1)
            state["square"].mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
            scale = state["square"].sqrt().div_((1 - beta2**steps).sqrt().float())
            scale.add_(ADAM_EPSILON).mul_((1 - beta1**steps).float())
            weights.addcdiv_(state["mean"], scale, value=-lr)
        else:
            if self.momentum:
                gradient = state["velocity"].mul_(self.momentum).add_(gradient)
            weights.add_(gradient, alpha=-lr)


def learning_rates(
    lr: float,
    rounds: int,
    schedule: str = "constant",
    milestones: Sequence[int] = (),
    gamma: float = 0.1,
) -> list[float]:
    """The rate of each round. `step` multiplies it by `gamma` after each milestone round."""
    if schedule == "cosine":
        return [lr * (1 + math.cos(math.pi * done / rounds)) / 2 for done in range(rounds)]
    if schedule == "step":
        return [lr * gamma ** sum(done >= m for m in milestones) for done in range(rounds)]
    return [lr] * rounds
