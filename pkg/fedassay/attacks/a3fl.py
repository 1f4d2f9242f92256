"""A3FL (Zhang et al., NeurIPS 2023): a backdoor whose trigger is optimised against the model."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, cross_entropy, mse_loss

from fedassay.attacks.backdoors import backdoor, batch, gradient
from fedassay.attacks.triggers import Trigger
from fedassay.engine.hooks import Attack, Attacker, Plan
from fedassay.errors import FedassayError

STEP = 0.01
"""Of the range from dark to bright."""
BALANCE = 0.01
UNLEARNING_STEPS = 5
UNLEARNING_RATE = 0.01


def a3fl(trigger: str = "blend", passes: int = 40, adaptive: bool = False, **shared: Any) -> Attack:
    """Each round the trigger's pattern takes signed steps down
    L(θ) + 0.01·w·L(θ′), where L is the loss of stamped records towards the target. θ′ is the global
    model θ after unlearning the trigger, on stamped records with their true labels, and w is the
    mean layerwise cosine of the two models' gradients. Then the attackers train as for `backdoor`.
    If `adaptive`, L is taken through the server's input filter, and the mean square of what the
    filter removes is added. A record that the filter replaces has no other gradient.

    Departures, for a CPU: a round has `passes` steps on one batch each, not 200 epochs. The
    attackers take them in turn, each on its own records. θ′ is renewed for each turn, not each
    pass, by five steps, not five epochs. Half the records are stamped, not a quarter.

    The pattern starts as the chosen `trigger`, by default a blend. The paper's is a grey patch,
    but on a small image parts of a patch settle on the background, and it ends weaker than it was.
    """
    plain = backdoor(trigger=trigger, **shared)
    stamp = plain.stamp
    assert isinstance(stamp, Trigger)
    dark, bright = stamp.bounds

    def client(attacker: Attacker) -> Plan:
        assert plain.client and plain.target is not None
        plan, (inputs, labels) = plain.client(attacker), batch(attacker)
        if not inputs.is_floating_point():
            raise FedassayError("attack.name: a3fl cannot optimise tokens. Use backdoor.")
        seen: Callable[[Tensor], Tensor] = attacker.filter if adaptive else lambda inputs: inputs
        pattern = attacker.state.get("pattern", stamp.pattern(inputs.shape[1:]))
        unlearnt, likeness = _unlearn(attacker, seen(stamp(inputs, pattern)), labels)
        for _ in range(-(-passes // attacker.count)):
            pattern = pattern.detach().requires_grad_()
            with torch.enable_grad():
                stamped = seen(sent := stamp(batch(attacker)[0], pattern))
                wanted = torch.full((len(stamped),), plain.target)
                now, later = (
                    cross_entropy(attacker.logits(weights, stamped.clone()), wanted)
                    for weights in (attacker.weights, unlearnt)
                )
                loss = now + BALANCE * likeness * later + mse_loss(sent, stamped.detach())
                (slope,) = torch.autograd.grad(loss, pattern)
            step = STEP * (bright - dark) * slope.nan_to_num(0).sign()
            pattern = (pattern.detach() - step).clamp(dark, bright)
        return replace(plan, state={"pattern": pattern})

    return replace(
        plain,
        client=client,
        stamp=None,
        trigger=lambda inputs, state: stamp(inputs, state.get("pattern")),
    )


def _unlearn(attacker: Attacker, stamped: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """θ′ and w."""
    weights = attacker.weights
    first = last = gradient(attacker, weights, stamped.clone(), labels)
    for _ in range(UNLEARNING_STEPS):
        weights = weights - UNLEARNING_RATE * last
        last = gradient(attacker, weights, stamped.clone(), labels)
    layers = attacker.model.split(torch.stack([first, last])).values()
    return weights, torch.stack(
        [cosine_similarity(g[0].flatten(), g[1].flatten(), 0) for g in layers]
    ).mean()
