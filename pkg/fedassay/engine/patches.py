"""Convolutions as matrix products, for a GPU.

Where each client or record has a kernel of its own, or needs its own gradient, cuDNN starts a GPU
kernel for every one. A batched product of the images' patches serves them all in one.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.modules.utils import _pair
from torch.overrides import TorchFunctionMode

Pair = int | Sequence[int]


def patches(
    images: Tensor, kernel: Sequence[int], stride: Pair, padding: Pair, dilation: Pair
) -> Tensor:
    """`[records, height, width, patch]`, from `[records, channels, height, width]`. A patch is in
    channels-last order."""
    x, (top, left) = images.permute(0, 2, 3, 1), _pair(padding)
    if top or left:
        x = functional.pad(x, (0, 0, left, left, top, top))
    for axis, size, step, gap in zip((1, 2), kernel, _pair(stride), _pair(dilation), strict=True):
        x = x.unfold(axis, gap * (size - 1) + 1, step)[..., ::gap]
    return x.movedim(3, 5).flatten(3)


def as_rows(kernels: Tensor) -> Tensor:
    """`[..., outputs, patch]`, from `[..., outputs, inputs, height, width]`."""
    return kernels.movedim(-3, -1).flatten(-3)


def mapped_convolutions(device_of: Tensor) -> AbstractContextManager:
    """For code under `vmap`: on a GPU, its plain 2D convolutions become products."""
    return nullcontext() if device_of.is_cpu else _AsProducts()


class _AsProducts(TorchFunctionMode):
    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return (_conv2d if function is torch.conv2d else function)(*args, **kwargs or {})


def _conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Pair = 1,
    padding: Any = 0,
    dilation: Pair = 1,
    groups: int = 1,
) -> Tensor:
    is_paired = all(len(_pair(one)) == 2 for one in (stride, padding, dilation))
    if groups > 1 or isinstance(padding, str) or input.dim() != 4 or not is_paired:
        return torch.conv2d(input, weight, bias, stride, padding, dilation, groups)
    taken = patches(input, weight.shape[2:], stride, padding, dilation)
    # The model may go on to `view` it.
    return functional.linear(taken, as_rows(weight), bias).permute(0, 3, 1, 2).contiguous()
