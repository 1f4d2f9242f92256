"""Each record's gradient, for models that have no fast path."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, grad, vmap
from torch.nn.functional import cross_entropy

from fedassay.engine.flat import FlatModel, Tensors, seeded
from fedassay.errors import FedassayError

PerRecord = Callable[[Tensor, Tensor], tuple[Tensors, Tensor]]
"""(inputs, labels) → each parameter's `[records, ...]` gradients, and the logits."""


def per_record_gradients(model: FlatModel, inputs: Tensor) -> PerRecord:
    """Opacus's hooks, unless the model has a `forward` of its own. That could mix records, or use a
    weight outside its layer, and hooks would then clip the wrong gradients without a sign. So it
    meets each record alone."""
    from opacus import GradSampleModule
    from opacus.validators import ModuleValidator

    layers = list(model.module.named_modules())
    for name, layer in reversed(layers):
        # Opacus's backward hooks cannot see through in-place activations.
        if getattr(layer, "inplace", False):
            layer.inplace = False
        if problems := ModuleValidator.validate(layer):
            raise FedassayError(
                f"model: layer '{name}' ({type(layer).__name__}) cannot train with "
                f"record-level privacy. Replace it. Opacus says: {problems[0]}"
            )
    if all(_is_stock(layer) for _, layer in layers):
        return partial(_by_hooks, GradSampleModule(model.module, loss_reduction="sum"), model)
    alone = partial(_alone, model)
    batched = vmap(alone, randomness="different")
    try:
        with seeded(0, inputs.device):
            batched(inputs[:1], inputs.new_zeros(1, dtype=torch.int64))
    except RuntimeError:
        # vmap cannot branch on a value, or write one into a fresh tensor.
        return partial(_one_by_one, alone)
    return batched


def _is_stock(layer: nn.Module) -> bool:
    is_changed = "forward" in vars(layer) or layer._forward_hooks or layer._forward_pre_hooks
    return type(layer).__module__.startswith(("torch.nn.", "opacus.")) and not is_changed


def _by_hooks(
    wrapped: Any, model: FlatModel, inputs: Tensor, labels: Tensor
) -> tuple[Tensors, Tensor]:
    wrapped.enable_hooks()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Full backward hook is firing")
        logits = wrapped(inputs)
        cross_entropy(logits, labels, reduction="sum").backward()
    # The server trains this module too, without noise.
    wrapped.disable_hooks()
    gradients = {}
    for name, parameter in model.parameters.items():
        if (found := vars(parameter).get("grad_sample")) is not None:
            gradients[name] = found.detach()
        vars(parameter)["grad_sample"] = parameter.grad = None
    return gradients, logits.detach()


def _alone(model: FlatModel, record: Tensor, label: Tensor) -> tuple[Tensors, Tensor]:
    def loss(parameters: Tensors) -> tuple[Tensor, Tensor]:
        # Copies, so that a buffer carries nothing from one record to the next.
        buffers = {name: buffer.clone() for name, buffer in model.buffers.items()}
        logits = functional_call(model.module, (parameters, buffers), record[None])
        return cross_entropy(logits, label[None]), logits[0]

    return grad(loss, has_aux=True)({name: p.detach() for name, p in model.parameters.items()})


def _one_by_one(alone: PerRecord, inputs: Tensor, labels: Tensor) -> tuple[Tensors, Tensor]:
    gradients, logits = zip(*map(alone, inputs, labels), strict=True)
    stacked = {name: torch.stack([own[name] for own in gradients]) for name in gradients[0]}
    return stacked, torch.stack(logits)
