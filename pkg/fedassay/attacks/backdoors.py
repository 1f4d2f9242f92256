"""Backdoors: attackers teach the model to give their `target` class to records with a trigger.

The keywords that all share are those of `backdoor`.
"""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fedassay.attacks.labels import sample
from fedassay.attacks.triggers import BARS, STRONG, Trigger
from fedassay.defences.geometry import distances_to, shrink_factors
from fedassay.engine.hooks import Attack, Attacker, Context, Forgery, Plan

BATCH = 64


def backdoor(
    fraction: float = 0.5,
    target: int = 0,
    trigger: str = "corner",
    opacity: float | None = None,
    effort: int = 1,
    bounds: tuple[float, float] = (-STRONG, STRONG),
) -> Attack:
    """A share ρ of the other classes' records, drawn each round, get a trigger and the label
    `target` (Gu et al., 2017)."""

    def client(attacker: Attacker) -> Plan:
        chosen = sample((attacker.labels != target).nonzero()[:, 0], fraction, attacker.rng)
        labels = attacker.labels.index_fill(0, chosen, target)
        return Plan(labels, labels != attacker.labels)

    stamp = Trigger(trigger, opacity, bounds)
    return Attack(client=client, stamp=stamp, target=target, effort=effort)


def clean_label(fraction: float = 1.0, target: int = 0, effort: int = 3, **shared: Any) -> Attack:
    """A share ρ of the target class's records get the trigger, and no label changes. Each is first
    made hard to recognise, so that the model must lean on the trigger (Turner et al., 2019).

    Departure: the record is mixed half and half with the least like it in a batch of other classes.
    Turner et al. mix in a GAN's latent space, or perturb against a model trained beforehand.
    """
    plain = backdoor(target=target, effort=effort, **shared)

    def client(attacker: Attacker) -> Plan:
        is_target = attacker.labels == target
        chosen = sample(is_target.nonzero()[:, 0], fraction, attacker.rng)
        others = (~is_target).nonzero()[:, 0]
        others = attacker.fetch(others[torch.randperm(len(others))[:BATCH]])

        def stamp(inputs: Tensor) -> Tensor:
            assert plain.stamp
            if len(others) and inputs.is_floating_point():
                partners = others.to(inputs)
                unlike = torch.cdist(inputs.flatten(1), partners.flatten(1)).argmax(1)
                inputs = inputs.lerp(partners[unlike], 0.5)
            return plain.stamp(inputs)

        return Plan(stamped=torch.zeros_like(is_target).index_fill(0, chosen, True), stamp=stamp)

    return replace(plain, client=client)


def dba(**shared: Any) -> Attack:
    """The distributed backdoor (Xie et al., 2020): each attacker stamps one of four bars, and the
    test stamps them all. Fewer than four attackers share the bars out."""
    plain = backdoor(trigger="bars", **shared)

    def client(attacker: Attacker) -> Plan:
        assert plain.client and isinstance(plain.stamp, Trigger)
        bars = tuple(range(attacker.number % BARS, BARS, attacker.count))
        return replace(plain.client(attacker), stamp=replace(plain.stamp, bars=bars))

    return replace(plain, client=client)


def model_replacement(
    scale: float | None = None,
    bounded: bool = False,
    server_lr: float = 1.0,
    effort: int = 3,
    **shared: Any,
) -> Attack:
    """Train a backdoor, and send γ·Δ (Bagdasaryan et al., 2020). By default γ = 1 / (the attackers'
    joint weight × the server's rate), at which their mean model replaces the global one. `bounded`
    then clips each to the median norm of the honest updates."""

    def forge(updates: Tensor, attacking: Tensor, context: Context) -> Forgery:
        weight = context.sizes[attacking].sum() / context.sizes.sum()
        sent = (scale or 1 / (float(weight) * server_lr)) * updates[attacking]
        if bounded and not attacking.all():
            bound = distances_to(updates[~attacking]).nanmedian()
            sent *= shrink_factors(distances_to(sent), bound).float()[:, None]
        return Forgery(sent)

    return replace(backdoor(effort=effort, **shared), forge=forge)


def neurotoxin(masked: float = 0.01, **shared: Any) -> Attack:
    """Train a backdoor with no gradient on the share `masked` of the weights that honest training
    moves most, so that it does not overwrite the backdoor (Zhang et al., 2022).

    Departure, as in BackFed: the attacker's own clean gradient tells which those are. The paper's
    last global update holds the attackers' own work where they attend every round.
    """
    plain = backdoor(**shared)

    def client(attacker: Attacker) -> Plan:
        assert plain.client
        plan, clean = plain.client(attacker), gradient(attacker, attacker.weights, *batch(attacker))
        busiest = clean.abs().topk(int(masked * len(clean)), sorted=False).indices
        return replace(plan, correct=lambda step: step.index_fill(0, busiest.to(step.device), 0))

    return replace(plain, client=client)


def batch(attacker: Attacker) -> tuple[Tensor, Tensor]:
    """Some of its records and their true labels, drawn at random."""
    places = torch.randperm(len(attacker.labels))[:BATCH]
    return attacker.fetch(places), attacker.labels[places]


@torch.enable_grad()
def gradient(attacker: Attacker, weights: Tensor, inputs: Tensor, labels: Tensor) -> Tensor:
    """Of the mean cross-entropy, with respect to the weights."""
    weights = weights.detach().requires_grad_()
    return torch.autograd.grad(cross_entropy(attacker.logits(weights, inputs), labels), weights)[0]
