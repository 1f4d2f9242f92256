from torch import Tensor

from fedassay.engine.hooks import Context, Decision


def probe(updates: Tensor, context: Context) -> Decision:
    raise NotImplementedError
