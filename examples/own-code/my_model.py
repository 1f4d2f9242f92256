"""A model: a plain `nn.Module` that gives one logit for each class."""

import math

from torch import Tensor, nn


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int, classes: int) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.block = nn.Sequential(nn.LayerNorm(width), nn.GELU(), nn.Linear(width, width))
        self.head = nn.Linear(width, classes)

    def forward(self, records: Tensor) -> Tensor:
        hidden = self.embed(records.flatten(1))
        return self.head(hidden + self.block(hidden))


def build(shape: tuple[int, ...], classes: int, width: int = 32) -> nn.Module:
    return Residual(math.prod(shape), width, classes)
