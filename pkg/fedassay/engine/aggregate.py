"""From the clients' updates to the next models: screening, the defence, then mixing."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fedassay.engine.flat import Tensors, seeded
from fedassay.engine.hooks import Context, Decision, Defence
from fedassay.engine.state import State
from fedassay.engine.world import World
from fedassay.errors import FedassayError


@dataclass(frozen=True)
class Mixing:
    """Client i trains model `home[i]`. Each model takes in its own clients' updates, and then
    the models are replaced by `matrix @ models`.

    A server is one model; regions are a model each; under gossip each client has its own.
    """

    home: np.ndarray
    matrix: np.ndarray | None = None
    pools: bool = False
    """Instead of a matrix, all become their mean, weighted by the records that each took in."""

    @cached_property
    def models(self) -> int:
        return int(self.home.max()) + 1


def finite_rows(updates: Tensor, buffers: Tensors) -> Tensor:
    finite = (updates.amax(1).isfinite() & updates.amin(1).isfinite()).cpu()
    for values in buffers.values():
        finite &= values[..., None].flatten(1).isfinite().all(1)
    return finite


def aggregate(
    state: State,
    updates: Tensor | None,
    buffers: Tensors,
    sizes: np.ndarray,
    homes: np.ndarray,
    mixing: Mixing,
    world: World,
) -> None:
    """Average each rank's rows into their models by `sizes`, with one all-reduce for each tensor.
    There are no `updates` where a defence has already moved the models."""
    totals = np.bincount(homes, sizes.astype(float), mixing.models).astype(float)
    totals = world.sum(torch.from_numpy(totals)).numpy()
    shares = torch.from_numpy(sizes / np.maximum(totals[homes], 1e-300))

    def mean_by_home(values: Tensor) -> Tensor:
        own = shares.to(values.dtype).to(values.device)
        if mixing.models == 1:
            return world.sum(own[None] @ values)
        means = values.new_zeros(mixing.models, values.shape[1])
        places = torch.from_numpy(homes).to(values.device)
        return world.sum(means.index_add_(0, places, values * own[:, None]))

    if updates is not None:
        state.weights += mean_by_home(updates)
    for name, values in sorted(buffers.items()):
        heard = torch.from_numpy(totals > 0)
        state.buffers[name][heard] = _in_double(mean_by_home, values)[heard]
    rows = (
        np.tile(totals / totals.sum(), (len(totals), 1))
        if mixing.pools and totals.any()
        else mixing.matrix
    )
    if rows is not None:
        matrix = torch.from_numpy(rows)
        state.weights = matrix.float() @ state.weights
        for name in buffers:
            state.buffers[name] = _in_double(matrix.matmul, state.buffers[name])


def _in_double(average: Callable[[Tensor], Tensor], buffer: Tensor) -> Tensor:
    """Average `[rows, ...]` buffers so that constants stay exact and integers stay integers."""
    means = average(buffer[..., None].flatten(1).double())
    means = means if buffer.is_floating_point() else means.round()
    return means.to(buffer.dtype).view(len(means), *buffer.shape[1:])


def defend(
    state: State, updates: Tensor, context: Context, defence: Defence, homes: np.ndarray
) -> np.ndarray:
    """Each server, central or regional, runs the defence on its own clients with its own state,
    and moves its model. The result says which rows were accepted."""
    accepted = torch.ones(len(updates), dtype=torch.bool)
    for home in np.unique(homes).tolist():
        rows, hook = torch.from_numpy(homes == home), f"defence{home}"
        own_updates, own = (
            (updates, context) if rows.all() else (updates[rows], context.select(rows))
        )
        with seeded(context.streams.integer("defence", home, context.round)):
            decision = defence(own_updates, replace(own, state=state.of_hook(hook)))
        _check_decision(decision, own_updates, context.round)
        state.weights[home] += decision.update.detach()
        state.set_hook(hook, decision.state)
        if decision.accepted is not None:
            accepted[rows] = decision.accepted
        for name, values in decision.log.items():
            if name not in state.decisions:
                state.decisions[name] = torch.full(state.decisions["present"].shape, torch.nan)
            state.decisions[name][context.round - 1, own.clients] = values.detach().float()
    state.decisions["excluded"][context.round - 1, context.clients] = ~accepted
    return accepted.numpy()


_OWN_COLUMNS = {
    *("run", "seed", "cell", "round", "client", "attacker", "free_rider"),
    *("attacking", "present", "excluded", "nonfinite"),
}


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
