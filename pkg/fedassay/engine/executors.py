"""Choosing the fastest executor that computes exactly what the model does."""

from collections.abc import Iterator

from torch import nn

from fedassay.engine.convolutional import ConvolutionalNetwork
from fedassay.engine.dense import DenseNetwork
from fedassay.engine.loop import LoopExecutor
from fedassay.engine.records import Records
from fedassay.engine.stacked import StackedExecutor
from fedassay.engine.work import Executor


def choose_executor(
    model: nn.Module, records: Records, allow_stacked: bool = True, is_private: bool = False
) -> Executor:
    if allow_stacked and _is_plain(model):
        chain, shape = list(_leaves(model)), records.blank.shape[1:]
        if network := DenseNetwork.of(chain, shape) or ConvolutionalNetwork.of(chain, shape):
            return StackedExecutor(network, records)
    return LoopExecutor(model, records, is_private)


def _is_plain(model: nn.Module) -> bool:
    """No hook or replaced `forward`, and each layer trains its own weight and bias alone."""
    modules = [module for _, module in model.named_modules(remove_duplicate=False)]
    hooked = any(
        m._forward_hooks or m._forward_pre_hooks or m._backward_hooks or "forward" in vars(m)
        for m in modules
    )
    used = [getattr(m, name, None) for m in _leaves(model) for name in ("weight", "bias")]
    trained = [id(parameter) for parameter in model.parameters() if parameter.requires_grad]
    return not hooked and [id(tensor) for tensor in used if tensor is not None] == trained


def _leaves(module: nn.Module) -> Iterator[nn.Module]:
    if type(module) is nn.Sequential:
        for child in module:
            yield from _leaves(child)
    else:
        yield module
