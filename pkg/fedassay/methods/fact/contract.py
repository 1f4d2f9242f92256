"""FACT's mechanism (Bornstein, Bedi, Mohamed and Huang, NeurIPS 2024).

An agent pays c for each of its m records, the others supply S, and K = γσ²L is a constant.
"""

import math
from dataclasses import dataclass

import numpy as np


def optimal_contribution(cost: float, k: float) -> int:
    """m* = ⌊√(K / 2c)⌋, which minimises the loss alone, K / 2m + cm (Theorem 1).

    Departure: the root is raised by one part in 10⁷ first, so that a rounded cost loses no record.
    """
    return math.floor(min(math.sqrt(k / (2 * cost)), 1e15) * (1 + 1e-7))


@dataclass(frozen=True)
class Contract:
    """The terms for one agent who contributes m* while the others supply S."""

    cost: float
    k: float
    alpha: float
    contribution: int
    others: int

    @property
    def _net_cost(self) -> float:
        return self.cost - self.k / (2 * (self.contribution + self.others) ** 2)

    @property
    def strength(self) -> float:
        """λ = m*·M·g² / ((2 − α)·K·S), with M = m* + S and g = c − K / 2M² (Eq. 21)."""
        total = self.contribution + self.others
        return (
            self.contribution
            * total
            * self._net_cost**2
            / ((2 - self.alpha) * self.k * self.others)
        )

    def penalty(self, used: float | np.ndarray) -> float | np.ndarray:
        """P(m) = λ·(g / 2λ + m* − m)² (Eq. 4)."""
        return (
            self.strength * (self._net_cost / (2 * self.strength) + self.contribution - used) ** 2
        )

    def federated_loss(self, used: float | np.ndarray) -> float | np.ndarray:
        """K / 2(m + S) + cm. With the penalty added it is least at m* (Theorem 3)."""
        return self.k / (2 * (used + self.others)) + self.cost * used


def rewards(improvements: np.ndarray) -> np.ndarray:
    """rᵢ = (1/n)·Σ_{j≠i} Δⱼ, where Δ is the local loss less the federated loss."""
    return (improvements.sum() - improvements) / len(improvements)


def draw_triples(agents: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(agents)[: agents - agents % 3].reshape(-1, 3)


def payouts(reported_costs: np.ndarray, reward: np.ndarray, triples: np.ndarray) -> np.ndarray:
    """The sandwich competition (Eq. 10): in each triple the middle cost earns 3r, the rest nothing.

    Departures: ties go by order within the triple, where the paper would pay nobody, and an agent
    who is in no triple receives r.
    """
    multiple = np.ones(len(reward))
    multiple[triples] = 0
    middle = np.argsort(reported_costs[triples], axis=1, kind="stable")[:, 1]
    multiple[triples[np.arange(len(triples)), middle]] = 3
    return multiple * reward
