"""An attack written against `probe`. It knows the rule, and even the server's clean records."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fedassay.engine.hooks import Attack, Context, Forgery
from fedassay.methods.probe.rule import BOUND, agreement, logit_changes

MIXTURES = 11


def evade() -> Attack:
    """Each attacker sends (1 − t)·harm + t·help, plus a disguise of its own.

    The harm is the reversed honest mean, and the help is the server's own update, both at length 1.
    t is the least at which the mixture does not disagree with the labels, and so is fully trusted.
    The disguises are honest updates less their mean, which cancel when they are averaged. They move
    the logits as far as the mixture does, so that the attackers do not seem to be in unison. All
    is as long as `probe` allows.
    """

    def forge(updates: Tensor, attacking: Tensor, context: Context) -> Forgery:
        assert context.clean
        honest = updates if attacking.all() else updates[~attacking]
        length = BOUND * honest.norm(dim=1).max()

        def changes(rows: Tensor) -> Tensor:
            return logit_changes(rows, honest.norm(dim=1).median().expand(len(rows)), context)

        harm, help = normalize(torch.stack([-honest.mean(0), context.clean.update()]))
        shares = torch.linspace(0, 1, MIXTURES)[:, None]
        mixtures = normalize((1 - shares) * harm + shares * help)
        moved = changes(mixtures)
        passing = agreement(moved, context) >= 0
        chosen = int(passing.int().argmax()) if passing.any() else -1
        disguises = normalize(honest[torch.arange(int(attacking.sum())) % len(honest)])
        disguises -= disguises.mean(0)
        effect = changes(disguises).flatten(1).norm(dim=1).mean().clamp(min=1e-12)
        sent = mixtures[chosen] + disguises * moved[chosen].norm() / effect
        return Forgery(length * normalize(sent))

    return Attack(forge=forge, trains=False)
