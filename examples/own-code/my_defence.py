"""A defence: leave out long updates, and keep a tally of who sent them."""

import torch
from torch import Tensor

from fedassay.engine.hooks import Context, Decision, weighted_mean


def drop_long(updates: Tensor, context: Context, factor: float = 2.0) -> Decision:
    norms = updates.norm(dim=1)
    accepted = norms <= factor * norms.median()
    strikes = context.state.get("strikes", torch.zeros(context.population))
    strikes = strikes.index_add(0, context.clients, (~accepted).float())
    return Decision(
        update=weighted_mean(updates, context.sizes, accepted),
        accepted=accepted,
        state={"strikes": strikes},
        log={"norm": norms, "strikes": strikes[context.clients]},
    )
