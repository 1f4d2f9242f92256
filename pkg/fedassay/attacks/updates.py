"""Attacks on the updates. All but the first two see the honest clients' updates of the round."""

from collections.abc import Callable
from statistics import NormalDist

import torch
from torch import Tensor

from fedassay.defences.geometry import gram, squared_distances
from fedassay.engine.aggregate import finite_rows
from fedassay.engine.hooks import Attack, Context, Forgery


def sign_flip(scale: float = 1.0) -> Attack:
    """Each attacker sends −scale · its own update."""
    return Attack(forge=lambda updates, attacking, _: Forgery(-scale * updates[attacking]))


def gaussian(scale: float = 1.0) -> Attack:
    """Each attacker sends N(0, scale² I)."""
    return Attack(
        forge=lambda updates, attacking, _: Forgery(scale * torch.randn_like(updates[attacking]))
    )


def alie(scale: float | None = None, optimised: bool = False, trials: int = 20) -> Attack:
    """A little is enough (Baruch et al., 2019): μ + z·σ, by coordinate, with the sample deviation.

    By default z = Φ⁻¹((n − s) / n) for the s = ⌊n/2 + 1⌋ − f honest supporters that f need.
    """
    if optimised:
        return _optimised(lambda honest: (honest.mean(0), _deviation(honest)), trials)

    def vector(honest: Tensor, attackers: int) -> Tensor:
        count = len(honest) + attackers
        supporters = max(1, count // 2 + 1 - attackers)
        z = scale or NormalDist().inv_cdf(max(0.5, 1 - supporters / count))
        return honest.mean(0) + z * _deviation(honest)

    return _colluding(vector)


def ipm(scale: float = 2.0, optimised: bool = False, trials: int = 20) -> Attack:
    """Inner-product manipulation (Xie et al., 2020): −ε·μ."""
    if optimised:
        return _optimised(lambda honest: (torch.zeros(honest.shape[1]), -honest.mean(0)), trials)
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


def mimic() -> Attack:
    """All attackers copy one honest client, which robust rules then take for the consensus
    (Karimireddy et al., 2022). It is the one furthest out along the honest updates' main axis.

    Departure: the axis is that of the attack's first round, not a running estimate over an epoch.
    """

    def forge(updates: Tensor, attacking: Tensor, context: Context) -> Forgery:
        rows = _honest_rows(updates, attacking).nonzero()[:, 0]
        if not len(rows):
            return Forgery(updates[attacking], context.state)
        copied = rows[context.clients[rows] == context.state.get("client", -1)]
        if not len(copied):
            axis = torch.linalg.eigh(gram(updates[rows] - updates[rows].mean(0))).eigenvectors
            copied = rows[axis[:, -1].abs().argmax()][None]
        state = context.state or {"client": context.clients[copied]}
        return Forgery(updates[copied].expand(int(attacking.sum()), -1), state)

    return Attack(forge=forge)


def line_search(merit: Callable[[float], float], trials: int) -> float:
    """The best τ found by ByzFL's search (González et al., 2025): from 0, the step starts at 10 and
    doubles while that helps, and after the first failure shrinks by 0.8 at every trial.

    Departure: it searches the negative τ too, with as many trials again.
    """
    start = merit(0.0)
    found = []
    for step in (10.0, -10.0):
        best, most, growth = 0.0, start, 2.0
        for _ in range(trials - 1):
            if (value := merit(best + step)) > most:
                best, most = best + step, value
            else:
                growth = 0.8
            step *= growth
        found.append((most, best))
    return max(found)[1]


def _optimised(line: Callable[[Tensor], tuple[Tensor, Tensor]], trials: int) -> Attack:
    """All send origin + τ·direction, for the τ that takes the real defence's result furthest from
    the honest mean."""

    def forge(updates: Tensor, attacking: Tensor, context: Context) -> Forgery:
        honest, tried = updates[_honest_rows(updates, attacking)], updates.clone()
        (origin, direction), mean = line(honest), honest.mean(0)

        def damage(tau: float) -> float:
            assert context.trial
            tried[attacking] = sent = origin + tau * direction
            if not sent.isfinite().all():
                return -1.0
            return float((context.trial(tried) - mean).double().norm())

        sent = origin + line_search(damage, trials) * direction
        return Forgery(sent.expand(int(attacking.sum()), -1))

    return Attack(forge=forge)


def _colluding(vector: Callable[[Tensor, int], Tensor]) -> Attack:
    def forge(updates: Tensor, attacking: Tensor, context: Context) -> Forgery:
        count = int(attacking.sum())
        return Forgery(vector(updates[_honest_rows(updates, attacking)], count).expand(count, -1))

    return Attack(forge=forge)


def _honest_rows(updates: Tensor, attacking: Tensor) -> Tensor:
    """With no honest client in the round, the attackers' own training stands in."""
    return (attacking if attacking.all() else ~attacking) & finite_rows(updates, {})


def _deviation(honest: Tensor) -> Tensor:
    return ((honest - honest.mean(0)).square().sum(0) / max(1, len(honest) - 1)).sqrt()
