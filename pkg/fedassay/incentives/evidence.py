"""What a server can see of whether a client works at all."""

import torch
from torch import Tensor

from fedassay.engine.flat import Tensors
from fedassay.engine.hooks import Context

EXACT_COPY = 1e-6
"""A residual with less than this share of the update's energy is rounding error."""


def watch(updates: Tensor, context: Context) -> Tensors:
    """Sum each client's updates, and their residuals from the last global update."""
    state = context.state or {
        "sums": updates.new_zeros(context.population, 2, updates.shape[1]),
        "energies": updates.new_zeros(context.population, 2),
        "weights": context.weights[0],
    }
    residuals = torch.stack([updates, updates - (context.weights[0] - state["weights"])], 1)
    return {
        "sums": state["sums"].index_add_(0, context.clients, residuals),
        "energies": state["energies"].index_add_(0, context.clients, residuals.square().sum(2)),
        "weights": context.weights[0].clone(),
    }


def work_evidence(state: Tensors) -> Tensor:
    """The lesser of ‖Σₜ rₜ‖² / Σₜ ‖rₜ‖² for r = the update, and r = its residual.

    Independent noise gives 1, and an exact replay 0. A site's own data pull its updates the same
    way round after round, which gives more, until DP noise drowns that pull.
    """
    energies = state["energies"]
    ratios = state["sums"].square().sum(2) / energies
    return torch.where(energies > EXACT_COPY * energies[:, :1], ratios, 0).amin(1)
