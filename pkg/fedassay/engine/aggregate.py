"""From the clients' updates to the next models: screening, the defence, then mixing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fedassay.engine.flat import Tensors, seeded
from fedassay.engine.hooks import Context, Decision, Defence
from fedassay.engine.state import State
from fedassay.errors import FedassayError


@dataclass(frozen=True)
class Mixing:
    """Client i trains model `home[i]`. Each model takes in its own clients' updates, and then
    the models are replaced by `matrix @ models`.

    A server is one model; regions are a model each; under gossip each client has its own.
    """

    home: np.ndarray
    matrix: np.ndarray | None = None

    @property
    def models(self) -> int:
        return int(self.home.max()) + 1


def select(context: Context, rows: Tensor) -> Context:
    return replace(
        context,
        clients=context.clients[rows],
        sizes=context.sizes[rows],
        weights=context.weights[rows],
    )


def finite_rows(updates: Tensor, buffers: Tensors) -> Tensor:
    finite = updates.abs().amax(1).isfinite()
    for values in buffers.values():
        finite &= values.reshape(len(values), -1).isfinite().all(1)
    return finite


def aggregate(
    state: State,
    updates: Tensor,
    buffers: Tensors,
    context: Context,
    defence: Defence | None,
    mixing: Mixing,
) -> None:
    """Move `state`'s models by the finite `updates`, and record who was excluded."""
    homes = torch.from_numpy(mixing.home)[context.clients]
    if defence:
        accepted = _defend(state, updates, context, defence, homes)
        state.decisions["excluded"][context.round - 1, context.clients] = ~accepted
    else:
        accepted = torch.ones(len(updates), dtype=torch.bool)
    sizes = context.sizes.double() * accepted
    totals = torch.zeros(mixing.models, dtype=torch.float64).index_add_(0, homes, sizes)
    shares = (sizes / totals[homes]).nan_to_num_()

    def mean_by_home(values: Tensor) -> Tensor:
        if mixing.models == 1:
            return shares.to(values.dtype)[None] @ values
        means = values.new_zeros(mixing.models, values.shape[1])
        return means.index_add_(0, homes, values * shares.to(values.dtype)[:, None])

    if not defence:
        state.weights += mean_by_home(updates)
    for name, values in buffers.items():
        means = _in_double(mean_by_home, values)
        state.buffers[name][totals > 0] = means[totals > 0]
    if mixing.matrix is not None:
        matrix = torch.from_numpy(mixing.matrix)
        state.weights = matrix.float() @ state.weights
        for name in buffers:
            state.buffers[name] = _in_double(matrix.matmul, state.buffers[name])


def _in_double(average: Callable[[Tensor], Tensor], buffer: Tensor) -> Tensor:
    """Average `[rows, ...]` buffers so that constants stay exact and integers stay integers."""
    means = average(buffer.reshape(len(buffer), -1).double())
    means = means if buffer.is_floating_point() else means.round()
    return means.to(buffer.dtype).view(len(means), *buffer.shape[1:])


def _defend(
    state: State, updates: Tensor, context: Context, defence: Defence, homes: Tensor
) -> Tensor:
    """Each server, central or regional, runs the defence on its own clients with its own state."""
    accepted = torch.ones(len(updates), dtype=torch.bool)
    for home in homes.unique().tolist():
        rows, prefix = homes == home, f"{home}/"
        own_state = {
            key.removeprefix(prefix): state.defence.pop(key)
            for key in sorted(state.defence)
            if key.startswith(prefix)
        }
        own_updates, own = (
            (updates, context) if rows.all() else (updates[rows], select(context, rows))
        )
        with seeded(context.streams.integer("defence", home, context.round)):
            decision = defence(own_updates, replace(own, state=own_state))
        _check_decision(decision, own_updates, context.round)
        state.weights[home] += decision.update.detach()
        state.defence |= {prefix + key: value for key, value in decision.state.items()}
        if decision.accepted is not None:
            accepted[rows] = decision.accepted
        for name, values in decision.log.items():
            if name not in state.decisions:
                state.decisions[name] = torch.full(state.decisions["present"].shape, torch.nan)
            state.decisions[name][context.round - 1, own.clients] = values.detach().float()
    return accepted


_OWN_COLUMNS = {"run", "round", "client", "attacker", "present", "excluded", "nonfinite"}


def _check_decision(decision: object, updates: Tensor, round: int) -> None:
    rows, parameters = updates.shape
    if not isinstance(decision, Decision):
        problem = f"return a Decision, not a {type(decision).__name__}"
    elif not _has_shape(decision.update, parameters):
        problem = f"give `update` as a tensor of shape [{parameters}]"
    elif not decision.update.isfinite().all():
        problem = "give an `update` without NaN or infinity"
    elif decision.accepted is not None and not (
        _has_shape(decision.accepted, rows) and decision.accepted.dtype == torch.bool
    ):
        problem = f"give `accepted` as a boolean tensor of shape [{rows}]"
    elif not all(isinstance(value, Tensor) for value in decision.state.values()):
        problem = "keep only tensors in `state`, so that a checkpoint can hold it"
    elif not all(_has_shape(values, rows) for values in decision.log.values()):
        problem = f"give each entry of `log` as a tensor of shape [{rows}]"
    elif taken := _OWN_COLUMNS & set(decision.log):
        problem = f"give '{min(taken)}' in `log` another name, since decisions.csv has that column"
    else:
        return
    raise FedassayError(f"defence: in round {round} the rule must {problem}.")


def _has_shape(value: object, length: int) -> bool:
    return isinstance(value, Tensor) and value.shape == (length,)
