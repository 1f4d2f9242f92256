"""An inference attack of your own: which class is commonest at each site?"""

import numpy as np
import torch

from fedassay import declare
from fedassay.engine.hooks import Watch


@declare.Inference(label="Commonest class", needs={"classes"})
def commonest(target, rounds=1):
    def observe(updates, context):
        *_, bias = context.model.split(updates).values()
        total = context.state.get("total", torch.zeros(context.population, bias.shape[1]))
        if context.round <= rounds:
            total = total.index_add(0, context.clients, bias)
        return {"total": total}

    def finish(state, final):
        guess = state["total"].argmax(1).numpy()
        truth = [np.bincount(target.labels[rows]).argmax() for rows in target.members]
        return {"guess": guess, "is_right": guess == truth}

    return Watch(finish, observe)
