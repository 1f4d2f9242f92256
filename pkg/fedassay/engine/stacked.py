"""The fast executor: many clients' linear models or MLPs in single batched tensor calls.

Activations are `[clients, features, batch]`, which keeps the softmax and the per-sample norms
vectorised however few classes there are. Clients are sorted by step count, so those still
training are always a prefix.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from fedassay.engine.noise import Noise, standard_normal
from fedassay.engine.records import Records
from fedassay.engine.work import Work

BLOCK_FLOATS = 2**20
"""Clients train in blocks of about this many weights and activations, which stay in cache."""


@dataclass(frozen=True)
class Activation:
    apply_in_place: Callable[[Tensor], Tensor]
    backward: Callable[[Tensor, Tensor], Tensor]
    """(gradient at the output, output) → gradient at the input."""


ACTIVATIONS: dict[type, Activation] = {
    nn.ReLU: Activation(torch.relu_, lambda g, out: torch.ops.aten.threshold_backward(g, out, 0)),
    nn.Tanh: Activation(torch.tanh_, torch.ops.aten.tanh_backward),
    nn.Sigmoid: Activation(torch.sigmoid_, torch.ops.aten.sigmoid_backward),
}


@dataclass
class Dense:
    """A linear layer's place in the weight vector, and the activation after it."""

    start: int
    outputs: int
    inputs: int
    has_bias: bool
    activation: Activation | None = None

    @property
    def end(self) -> int:
        return self.start + self.outputs * (self.inputs + self.has_bias)

    def matrix(self, weights: Tensor) -> Tensor:
        size = self.outputs * self.inputs
        return weights.narrow(1, self.start, size).view(-1, self.outputs, self.inputs)

    def forward(self, weights: Tensor, inputs: Tensor) -> Tensor:
        outputs = torch.bmm(self.matrix(weights), inputs)
        if self.has_bias:
            outputs += weights[:, self.end - self.outputs : self.end, None]
        return self.activation.apply_in_place(outputs) if self.activation else outputs


def dense_layers(model: nn.Module, records: Records) -> list[Dense] | None:
    """The model as a chain of linear layers, or None if it is anything else."""
    modules = [module for _, module in model.named_modules(remove_duplicate=False)]
    if records.augment or any(_is_altered(module) for module in modules):
        return None
    layers: list[Dense] = []
    is_flat = records.inputs.dim() == 2
    for module in _leaves(model):
        if type(module) is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1):
            is_flat = True
        elif type(module) is nn.Linear and is_flat:
            start = layers[-1].end if layers else 0
            outputs, inputs = module.weight.shape
            layers.append(Dense(start, outputs, inputs, module.bias is not None))
        elif type(module) in ACTIVATIONS and layers and not layers[-1].activation:
            layers[-1].activation = ACTIVATIONS[type(module)]
        else:
            return None
    # Frozen or shared parameters leave the weight vector shorter than the chain.
    trainable = sum(p.numel() for p in model.parameters() if p.requires_grad)
    return layers if layers and layers[-1].end == trainable else None


def _leaves(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _leaves(child)
    else:
        yield module


def _is_altered(module: nn.Module) -> bool:
    hooks = (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks)
    return any(hooks) or "forward" in vars(module)


class StackedExecutor:
    def __init__(self, layers: list[Dense], records: Records) -> None:
        self.layers = layers
        self.records = records

    def train(self, work: Work) -> None:
        widths = sum(layer.inputs + layer.outputs for layer in self.layers)
        floats = self.layers[-1].end + widths * int(np.diff(work.batches.bounds).max())
        block = max(1, BLOCK_FLOATS // floats)
        order = np.argsort(-work.batches.steps, kind="stable")
        for start in range(0, len(order), block):
            self._train_block(work, order[start : start + block])

    def _train_block(self, work: Work, block: np.ndarray) -> None:
        rows = torch.from_numpy(block)
        weights, state = work.weights[rows], work.optimiser_rows(rows)
        steps, first = work.batches.steps[block], work.batches.first[block]
        if work.noise:
            generators = work.noise.generators(work.clients[block], work.round)
            deviations = work.noise.deviations(work.clients[block])
            expected_batch = work.expected_batch[rows]
        for step in range(steps[0]):
            active = int(np.count_nonzero(steps > step))
            current = weights[:active]
            inputs, labels, mask = self._padded_batch(work, first[:active] + step)
            if work.noise:
                gradient = self.gradient_sum(current, inputs, labels, mask, work.noise)
                draws = standard_normal(generators[:active], weights.shape[1])
                gradient.addcmul_(draws, deviations[:active]).div_(expected_batch[:active])
            else:
                gradient = self.gradient_sum(current, inputs, labels, mask / mask.sum(1, True))
            work.optimiser.step(
                current, gradient, {name: value[:active] for name, value in state.items()}, work.lr
            )
        work.weights[rows] = weights
        for name, value in state.items():
            work.optimiser_state[name][rows] = value

    def _padded_batch(self, work: Work, batches: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        starts, ends = work.batches.bounds[batches], work.batches.bounds[batches + 1]
        slots = starts[:, None] + np.arange((ends - starts).max())
        mask = slots < ends[:, None]
        # Padding repeats the round's first record, and the mask removes it again.
        drawn = torch.from_numpy((slots * mask).ravel())
        inputs = self.records.fetch(work.rows.index_select(0, drawn))
        return (
            inputs.reshape(*mask.shape, self.layers[0].inputs),
            work.labels.index_select(0, drawn).view(mask.shape),
            torch.from_numpy(mask.astype(np.float32)),
        )

    def gradient_sum(
        self,
        weights: Tensor,
        inputs: Tensor,
        labels: Tensor,
        scale: Tensor,
        clip_as: Noise | None = None,
    ) -> Tensor:
        """Each client's Σ_records scale · g, for cross-entropy gradients g, clipped if asked.

        A linear layer's per-sample gradient is the outer product d aᵀ of its output gradient and
        its input, so ‖g‖² = Σ_layers ‖d‖² (‖a‖² + 1), the 1 being the bias's (Goodfellow, 2015).
        No per-sample gradient is ever formed.
        """
        activations = [inputs.mT]
        for layer in self.layers:
            activations.append(layer.forward(weights, activations[-1]))
        delta = activations[-1].softmax(1).scatter_(1, labels[:, None], -1.0, reduce="add")
        deltas = self._backpropagate(weights, activations, delta.mul_(scale[:, None]))
        chain = list(zip(self.layers, activations, deltas, strict=False))
        if clip_as:
            squares = [(d * d).sum(1) * ((a * a).sum(1) + layer.has_bias) for layer, a, d in chain]
            factors = clip_as.clip_factors(torch.stack(squares).sum(0).sqrt_())[:, None]
            for delta in deltas:
                delta *= factors
        pieces = []
        for layer, layer_input, delta in chain:
            pieces.append(torch.bmm(delta, layer_input.mT).flatten(1))
            if layer.has_bias:
                pieces.append(delta.sum(2))
        return torch.cat(pieces, 1)

    def _backpropagate(
        self, weights: Tensor, activations: list[Tensor], delta: Tensor
    ) -> list[Tensor]:
        deltas = []
        for layer, output in zip(reversed(self.layers), reversed(activations), strict=False):
            if layer.activation:
                delta = layer.activation.backward(delta, output)
            deltas.append(delta)
            if layer is not self.layers[0]:
                delta = torch.bmm(layer.matrix(weights).mT, delta)
        return deltas[::-1]
