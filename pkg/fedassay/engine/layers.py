"""Common layers, computed for many clients at once.

Images are `[batch, clients · channels, height, width]` in channels-last order, so that one grouped
convolution serves all clients. Flat activations are `[clients, batch, features]`.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.grad import conv2d_weight

from fedassay.engine.per_sample import PerSample, formed, linear
from fedassay.engine.stacked import Dropout

ELEMENTWISE = (nn.ReLU, nn.Tanh, nn.Sigmoid, nn.LeakyReLU, nn.GELU, nn.SiLU, nn.ELU, nn.Identity)
POOLS = (nn.MaxPool2d, nn.AvgPool2d, nn.AdaptiveAvgPool2d)


def is_known(layer: Any, rank: int) -> bool:
    """`rank` is 3 where a record is still an image, and 1 where it is flat."""
    kind = type(layer)
    if kind is nn.Conv2d:
        is_plain = layer.groups == 1 and layer.padding_mode == "zeros"
        return rank == 3 and is_plain and not isinstance(layer.padding, str)
    if kind is nn.Flatten:
        return (layer.start_dim, layer.end_dim) == (1, -1)
    if kind is nn.GroupNorm:
        return rank == 3 and layer.affine and layer.bias is not None
    if kind is nn.Dropout:
        return layer.p < 1
    return kind in ELEMENTWISE or (kind in POOLS and rank == 3) or (kind is nn.Linear and rank == 1)


def stack_records(values: Tensor) -> Tensor:
    """From `[clients, batch, ...]`."""
    if values.dim() == 3:
        return values
    return values.transpose(0, 1).flatten(1, 2).to(memory_format=torch.channels_last)


def forward(
    layer: Any, x: Tensor, parameters: Sequence[Tensor], clients: int, dropout: Dropout | None
) -> Tensor:
    """`parameters` are the layer's weight and any bias, each `[clients, ...]`."""
    kind = type(layer)
    if kind is nn.Linear:
        weight, *bias = parameters
        if clients == 1:
            # Indexing would zero and copy a whole matrix on the way back.
            return functional.linear(x, weight.squeeze(0), *(b.squeeze(0) for b in bias))
        return torch.baddbmm(bias[0][:, None], x, weight.mT) if bias else x @ weight.mT
    joined: list[Any] = [*(p.flatten(0, 1) for p in parameters), None, None]
    if kind is nn.Conv2d:
        return torch.conv2d(
            x, joined[0], joined[1], layer.stride, layer.padding, layer.dilation, clients
        )
    if kind is nn.GroupNorm:
        return functional.group_norm(x, clients * layer.num_groups, joined[0], joined[1], layer.eps)
    if kind is nn.Flatten:
        return x if x.dim() == 3 else x.reshape(len(x), clients, -1).transpose(0, 1)
    if kind is nn.Dropout:
        if dropout is None or not layer.p:
            return x
        shape = x.shape[2:] if x.dim() == 3 else torch.Size([x.shape[1] // clients, *x.shape[2:]])
        return x * stack_records(dropout(shape, 1 - layer.p).div_(1 - layer.p))
    return layer.forward(x)


def per_sample(layer: Any, x: Tensor, delta: Tensor, clients: int) -> list[PerSample]:
    """For the weight and any bias, from the layer's input and the gradient at its output."""
    if type(layer) is nn.Linear:
        weight = linear(x[:, :, None], delta[:, :, None])
        return [weight, formed(delta)] if layer.bias is not None else [weight]

    def by_client(values: Tensor) -> Tensor:
        return values.unflatten(1, (clients, -1)).transpose(0, 1)

    sums = delta.sum((2, 3))
    if type(layer) is nn.GroupNorm:
        scaled = functional.group_norm(x, clients * layer.num_groups, eps=layer.eps)
        return [formed(by_client(scaled.mul_(delta).sum((2, 3)))), formed(by_client(sums))]
    # In channels-last order, which is how they lie in memory.
    kernels = formed(by_client(_kernel_gradients(layer, x, delta, clients).permute(0, 1, 3, 4, 2)))
    weight = PerSample(
        kernels.squares, lambda f: kernels.weighted_sum(f).permute(0, 1, 4, 2, 3), kernels.terms
    )
    return [weight, formed(by_client(sums))] if layer.bias is not None else [weight]


def _kernel_gradients(layer: Any, x: Tensor, delta: Tensor, clients: int) -> Tensor:
    """`[batch, clients · outputs, inputs, height, width]`, as the weight gradient of one
    convolution in which every record is a group. That is twice as fast as multiplying patches."""

    def side_by_side(values: Tensor) -> Tensor:
        return values.permute(2, 3, 0, 1).flatten(2)[None].permute(0, 3, 1, 2)

    shape = (len(x) * delta.shape[1], layer.in_channels, *layer.kernel_size)
    geometry = (layer.stride, layer.padding, layer.dilation, len(x) * clients)
    kernels = conv2d_weight(side_by_side(x), shape, side_by_side(delta), *geometry)
    return kernels.unflatten(0, (len(x), -1))
