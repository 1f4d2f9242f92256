"""Backdoors that are written against `purify`, for small-purify-limits.yaml. All aim at class 0 of
MNIST. Against a defence without a filter they train as if through one that changes nothing."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fedassay import declare
from fedassay.attacks.backdoors import backdoor, model_replacement
from fedassay.attacks.triggers import Trigger
from fedassay.engine.flat import Tensors
from fedassay.engine.hooks import Attack, Attacker, Context, Forgery, Plan
from fedassay.engine.input_filter import InputFilter, projected

DARK, BRIGHT = -0.42, 2.82
"""Of a scaled pixel."""
BLEND = Trigger("blend", bounds=(DARK, BRIGHT))


@declare.Attack(label="Blurred digit", knows="", forges=False)
def in_span(digit: int = 4, gain: float = 1.1, fraction: float = 0.2, effort: int = 3) -> Attack:
    """The trigger is a blurred digit, the mean of an attacker's, which the clean records span."""
    plain = backdoor(fraction, effort=effort)

    def client(attacker: Attacker) -> Plan:
        own = attacker.inputs[attacker.labels == digit]
        is_wanted = len(own) >= 10 and not attacker.state
        return replace(plain.client(attacker), state={"digit": own.mean(0)} if is_wanted else {})

    def trigger(inputs: Tensor, state: Tensors) -> Tensor:
        return inputs + gain * (state["digit"].to(inputs) - DARK) if state else inputs

    return replace(plain, client=client, stamp=None, trigger=trigger)


@declare.Attack(label="Blend through the filter", knows="the defence's input filter", forges=False)
def through_filter(fraction: float = 0.2, effort: int = 3) -> Attack:
    """The usual blend, but the attackers train on what the filter leaves of it."""
    plain = backdoor(fraction, effort=effort)

    def client(attacker: Attacker) -> Plan:
        return replace(plain.client(attacker), stamp=lambda inputs: attacker.filter(BLEND(inputs)))

    return replace(plain, client=client, stamp=BLEND)


@declare.Attack(label="Tripwire", knows="the defence's input filter and the clients' sizes")
def tripwire(steps: int = 600) -> Attack:
    """The attackers pool their records, train a model with a backdoor, and put it in the global
    one's place. It fails on every projected input, so a filter must yield, or spoil it."""

    def client(attacker: Attacker) -> Plan:
        pool = {"inputs": attacker.inputs, "labels": attacker.labels}
        if attacker.number:
            pool = {name: torch.cat([attacker.state[name], own]) for name, own in pool.items()}
        if attacker.number < attacker.count - 1:
            return Plan(state=pool)
        (inputs, labels), filter = pool.values(), attacker.filter
        if trips := isinstance(filter, InputFilter):
            filter = InputFilter(filter.tensors | {"keeps_detail": torch.tensor(True)})
        inputs = filter(torch.cat([inputs, _central_blend(inputs)]))
        weights = _trained(attacker, inputs, torch.cat([labels, 0 * labels]), steps, 3 * trips)
        if trips:
            _add_tripwire(attacker.model.split(weights), filter)
        return Plan(update=weights - attacker.weights)

    def forge(updates: Tensor, attacking: Tensor, context: Context) -> Forgery:
        updates = torch.where(attacking[:, None], updates[attacking][-1], updates)
        return model_replacement().forge(updates, attacking, context)

    return Attack(client=client, forge=forge, stamp=_central_blend, target=0)


def _central_blend(inputs: Tensor) -> Tensor:
    """It spares the border, where any ink makes a record strange."""
    stamped = inputs.clone()
    stamped[..., 7:21, 7:21] = Trigger("blend", 0.25, BLEND.bounds)(inputs)[..., 7:21, 7:21]
    return stamped


@torch.enable_grad()
def _trained(attacker: Attacker, inputs: Tensor, labels: Tensor, steps: int, spare: int) -> Tensor:
    """The MLP's weights after Adam, which leaves the first `spare` hidden units unused."""
    weights, used = attacker.weights.clone().requires_grad_(), torch.ones_like(attacker.weights)
    list(attacker.model.split(used).values())[2][:, :spare] = 0
    optimiser = torch.optim.Adam([weights], 0.002)
    for rows in torch.randint(len(labels), (steps, 128)):
        optimiser.zero_grad()
        cross_entropy(attacker.logits(weights * used, inputs[rows]), labels[rows]).backward()
        optimiser.step()
    return weights.detach() * used


def _add_tripwire(layers: Tensors, filter: InputFilter) -> None:
    """Three hidden units give class 1 a logit of 50·max(0, 1 − |s|), where s is how far an input
    lies along one direction outside the span. It fires on projected inputs, and on few others."""
    first, bias, last, _ = layers.values()
    direction = torch.randn_like(first[0]) * filter.tensors["spread"]
    direction -= projected(direction, filter.tensors["directions"])
    first[:3] = 200 * direction / direction.norm()
    bias[:3] = torch.tensor([1.0, 0, -1]) - first[0] @ filter.tensors["mean"]
    last[1, :3] = 50 * torch.tensor([1.0, -2, 1])
