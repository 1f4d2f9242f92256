"""The yardstick for defences: it is told who the attackers are."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fedassay.engine.hooks import Context, Decision, weighted_mean


def oracle(updates: Tensor, context: Context, attackers: Sequence[int]) -> Decision:
    """FedAvg over exactly the clients that are not attackers."""
    accepted = ~torch.isin(context.clients, torch.tensor(attackers, dtype=torch.int64))
    return Decision(weighted_mean(updates, context.sizes, accepted), accepted)
