"""Attacks on the updates. All but the first two see the honest clients' updates of the round."""

from collections.abc import Callable
from statistics import NormalDist

import torch
from torch import Tensor

from fedassay.defences.geometry import gram, squared_distances
from fedassay.engine.hooks import Attack, Context, Forgery


def sign_flip(scale: float = 1.0) -> Attack:
    """Each attacker sends −scale · its own update."""
    return Attack(forge=lambda updates, attacking, _: Forgery(-scale * updates[attacking]))


def gaussian(scale: float = 1.0) -> Attack:
    """Each attacker sends N(0, scale² I)."""
    return Attack(
        forge=lambda updates, attacking, _: Forgery(scale * torch.randn_like(updates[attacking]))
    )


def alie(scale: float | None = None) -> Attack:
    """A little is enough (Baruch et al., 2019): μ + z·σ, by coordinate, with the sample deviation.

    By default z = Φ⁻¹((n − s) / n) for the s = ⌊n/2 + 1⌋ − f honest supporters that f need.
    """

    def vector(honest: Tensor, attackers: int) -> Tensor:
        count = len(honest) + attackers
        supporters = max(1, count // 2 + 1 - attackers)
        z = scale or NormalDist().inv_cdf(max(0.5, 1 - supporters / count))
        return honest.mean(0) + z * _deviation(honest)

    return _colluding(vector)


def ipm(scale: float = 2.0) -> Attack:
    """Inner-product manipulation (Xie et al., 2020): −ε·μ."""
    return _colluding(lambda honest, _: -scale * honest.mean(0))


def min_max() -> Attack:
    """μ − γ·σ for the largest γ that keeps it no further from any honest update than two of those
    are from each other (Shejwalkar and Houmansadr, 2021).

    Departure: γ is the least root of a quadratic for each honest update, not found by halving.
    """

    def vector(honest: Tensor, _: int) -> Tensor:
        mean, direction = honest.mean(0), -_deviation(honest)
        products = gram(torch.cat([mean - honest, direction[None]]))
        widest = squared_distances(products[:-1, :-1]).max()
        a, b, c = products[-1, -1], products[-1, :-1], products.diagonal()[:-1] - widest
        gamma = ((-b + (b * b - a * c).clamp(min=0).sqrt()) / a).min().nan_to_num(0)
        return mean + gamma.float() * direction

    return _colluding(vector)


def _colluding(vector: Callable[[Tensor, int], Tensor]) -> Attack:
    def forge(updates: Tensor, attacking: Tensor, context: Context) -> Forgery:
        # With no honest client in the round, the attackers' own training stands in.
        honest = updates if attacking.all() else updates[~attacking]
        count = int(attacking.sum())
        return Forgery(vector(honest[honest.isfinite().all(1)], count).expand(count, -1))

    return Attack(forge=forge)


def _deviation(honest: Tensor) -> Tensor:
    return ((honest - honest.mean(0)).square().sum(0) / max(1, len(honest) - 1)).sqrt()
