"""A model whose trainable parameters are one vector."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]
CPU = torch.device("cpu")


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seed what modules draw from (initial weights, dropout), and restore the caller's state."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        if device == CPU:
            torch.default_generator.manual_seed(seed)
        else:
            torch.manual_seed(seed)
        yield


class FlatModel:
    """A private copy of a module. Its parameters are views of `weights`; buffers stay apart."""

    def __init__(self, module: nn.Module, device: torch.device = CPU) -> None:
        self.module = copy.deepcopy(module).to(device)
        self.parameters = {n: p for n, p in self.module.named_parameters() if p.requires_grad}
        self.shapes = {name: parameter.shape for name, parameter in self.parameters.items()}
        self.weights = torch.cat([p.detach().flatten() for p in self.parameters.values()])
        for name, view in self.split(self.weights).items():
            self.parameters[name].data = view

    @property
    def buffers(self) -> Tensors:
        return dict(self.module.named_buffers())

    def split(self, flat: Tensor) -> Tensors:
        """Views of each parameter tensor within `[..., parameters]`."""
        pieces = flat.split([shape.numel() for shape in self.shapes.values()], dim=-1)
        return {
            name: piece.view((*flat.shape[:-1], *shape))
            for (name, shape), piece in zip(self.shapes.items(), pieces, strict=True)
        }

    def load(self, weights: Tensor, buffers: Tensors, row: int) -> None:
        """Become one row of `[models, parameters]` weights and `[models, ...]` buffers."""
        self.weights.copy_(weights[row])
        for name, buffer in self.buffers.items():
            buffer.copy_(buffers[name][row])

    def save(self, weights: Tensor, buffers: Tensors, row: int) -> None:
        weights[row] = self.weights
        for name, buffer in self.buffers.items():
            buffers[name][row] = buffer
