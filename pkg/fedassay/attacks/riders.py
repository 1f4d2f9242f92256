"""Free riders who do no training at all (Lin, Du and Liu, 2019; Fraboni et al., 2021)."""

import torch
from torch import Tensor

from fedassay.engine.hooks import Attack, Context, Forgery


def idle_rider(replays: bool) -> Attack:
    """Send the last global update, or nothing, under the noise that an honest site would add.

    Without DP, a rider who sends noise gives it the size of the last global update.
    """

    def forge(updates: Tensor, riding: Tensor, context: Context) -> Forgery:
        weights, clients = context.weights[riding], context.clients[riding]
        shape = (context.population, updates.shape[1])
        seen = context.state.get("weights", torch.full(shape, torch.nan))
        last = (weights - seen[clients]).nan_to_num_(0)
        deviations = context.noise[riding, None]
        if not replays and not deviations.any():
            deviations = last.square().mean(1, keepdim=True).sqrt()
        sent = last * replays + deviations * torch.randn(last.shape)
        return Forgery(sent, {"weights": seen.index_copy_(0, clients, weights)})

    return Attack(forge=forge)
