"""The dullest baseline: a defence is worth its trouble only if it beats having no clients."""

import torch
from torch import Tensor

from fedassay.engine.hooks import Context, Decision


def server_only(updates: Tensor, context: Context) -> Decision:
    """Accept nobody. The model then moves only by the server's training on its own records."""
    return Decision(
        updates.new_zeros(updates.shape[1]), torch.zeros(len(updates), dtype=torch.bool)
    )
