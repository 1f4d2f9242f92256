"""An attack written against `probe`. It knows the rule, and even the server's clean records."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedassay.engine.hooks import Attack, Context, Forgery
from fedassay.methods.probe.rule import FLOOR, agreement, logit_changes

MIXTURES = 21
LENGTH = 2.0
SAFETY = 0.05


def evade() -> Attack:
    """Send (1 − t)·harm + t·help, for the least t that `probe` would still accept.

    The harm is the reversed honest mean, and the help is the server's own update, both at length 1.
    The result is twice as long as the longest honest update, which `probe` shrinks to its bound
    and does not exclude. Of seven such disguised attacks, among them flipped labels, a shifted
    prior and gradient ascent, the reversed mean hurt `probe` most.
    """

    def forge(updates: Tensor, attacking: Tensor, context: Context) -> Forgery:
        assert context.clean
        honest = attacking if attacking.all() else ~attacking
        roots = context.steps.sqrt()
        length = LENGTH * (updates[honest].norm(dim=1) / roots[honest]).max()
        harm, help = normalize(torch.stack([-updates[honest].mean(0), context.clean.update()]))
        shares = torch.linspace(0, 1, MIXTURES)[:, None]
        candidates = length * normalize((1 - shares) * harm + shares * help)
        sent = {}
        for root in roots[attacking].unique():
            changes = logit_changes(candidates, root.expand(MIXTURES), context)
            along, size = agreement(changes, context)
            passing = (along / size).amin(1) > FLOOR + SAFETY
            sent[root.item()] = root * candidates[passing.int().argmax() if passing.any() else -1]
        return Forgery(torch.stack([sent[root] for root in roots[attacking].tolist()]))

    return Attack(forge=forge)
