"""Each agent's true cost, its report, and the contribution that the report calls for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedassay.errors import FedassayError, listed, suggest
from fedassay.methods.fact.contract import Contract, optimal_contribution
from fedassay.methods.fact.options import FactOptions
from fedassay.names import fold
from fedassay.randomness import Streams

LEAST_DRAW = 0.1
"""A drawn cost is at least this share of its mean, and so stays positive."""


@dataclass(frozen=True)
class Agents:
    fact: FactOptions
    costs: np.ndarray
    reported: np.ndarray

    @classmethod
    def of(cls, fact: FactOptions, names: Sequence[str], seed: int) -> "Agents":
        draws = Streams(seed).generator("costs").standard_normal(len(names))
        costs = _true_costs(fact, names) * np.maximum(1 + fact.cost_spread * draws, LEAST_DRAW)
        misreported = _by_name("incentives.reported_cost", fact.reported_cost, names)
        agents = cls(fact, costs, np.where(np.isnan(misreported), costs, misreported))
        if not agents.demand.all():
            raise FedassayError(
                f"incentives.cost: on seed {seed} a drawn cost gives m* = 0 records. Lower it."
            )
        return agents

    @property
    def demand(self) -> np.ndarray:
        return np.array([optimal_contribution(c, self.fact.k) for c in self.reported.tolist()])

    def contracts(self, contributions: np.ndarray) -> list[Contract]:
        """Where there is less data than demanded, the terms follow what each agent can bring."""
        k, alpha, total = self.fact.k, self.fact.alpha, int(contributions.sum())
        pairs = zip(self.reported.tolist(), contributions.tolist(), strict=True)
        return [Contract(cost, k, alpha, size, total - size) for cost, size in pairs]


def demand(fact: FactOptions, names: Sequence[str], seed: int) -> np.ndarray:
    return Agents.of(fact, names, seed).demand


def _true_costs(fact: FactOptions, names: Sequence[str]) -> np.ndarray:
    if isinstance(fact.cost, dict):
        costs = _by_name("incentives.cost", fact.cost, names)
        if missing := [name for name, cost in zip(names, costs, strict=True) if np.isnan(cost)]:
            raise FedassayError(f"incentives.cost: has no cost for {listed(missing)}. Add it.")
        return costs
    if isinstance(fact.cost, list) and list(names) != [str(n) for n in range(len(names))]:
        raise FedassayError(
            "incentives.cost: a list does not say which site has which cost. Write "
            f"{{site: cost}} for {listed(names)}."
        )
    return np.full(len(names), fact.cost)


def _by_name(key: str, values: Mapping[str, float], names: Sequence[str]) -> np.ndarray:
    places = {fold(name): place for place, name in enumerate(names)}
    found = np.full(len(names), np.nan)
    for name, value in values.items():
        if fold(name) not in places:
            raise FedassayError(f"{key}: '{name}' is not a client. {suggest(name, names)}")
        if not np.isnan(found[places[fold(name)]]):
            raise FedassayError(f"{key}: '{name}' appears twice. Remove one.")
        found[places[fold(name)]] = value
    return found
