"""Clients that depart from the protocol: attackers, and free riders who send no real update."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fedassay.engine.flat import seeded
from fedassay.engine.hooks import Attack, Context, Forgery
from fedassay.engine.state import State
from fedassay.engine.work import Drawn
from fedassay.errors import FedassayError
from fedassay.randomness import Streams


@dataclass(frozen=True)
class Behaviour:
    name: str
    """The study's section."""
    attack: Attack
    members: Sequence[int]
    is_active: Callable[[int], bool] = lambda round: True
    """In other rounds the members are honest."""

    def acting(self, clients: np.ndarray, round: int) -> np.ndarray:
        return np.isin(clients, self.members) & self.is_active(round)

    def poison(
        self,
        held: Drawn,
        bounds: np.ndarray,
        clients: np.ndarray,
        classes: int,
        streams: Streams,
        round: int,
    ) -> Drawn:
        """`held` with this round's labels. Client i's shard is from `bounds[i]` to the next."""
        if not self.attack.relabel:
            is_clean_label = self.attack.stamp and not self.attack.forge
            return self._clean_label(held, bounds, round) if is_clean_label else held
        labels = held.labels.clone()
        for client in clients[self.acting(clients, round)].tolist():
            own = labels[bounds[client] : bounds[client + 1]]
            rng = streams.generator("relabel", client, round)
            poisoned = self.attack.relabel(own.clone(), classes, rng)
            if getattr(poisoned, "shape", None) != own.shape or not (
                0 <= poisoned.min() <= poisoned.max() < classes
            ):
                raise FedassayError(
                    f"{self.name}: relabel must return {len(own)} labels from 0 to {classes - 1}, "
                    "one for each that it was given."
                )
            own.copy_(torch.as_tensor(poisoned))
        if self.attack.stamp:
            return Drawn(held.rows, labels, labels != held.labels, self.attack.stamp)
        return replace(held, labels=labels)

    def _clean_label(self, held: Drawn, bounds: np.ndarray, round: int) -> Drawn:
        """The trigger goes on the members' records of the target class (Turner et al., 2019)."""
        is_member = np.repeat(np.isin(range(len(bounds) - 1), self.members), np.diff(bounds))
        is_target = torch.from_numpy(is_member & (held.labels.numpy() == self.attack.target))
        if not is_target.any():
            raise FedassayError(
                f"{self.name}: poisons nothing. Without relabel, the stamp goes on the attackers' "
                "records of the target class. Give it a target that they hold, or a relabel."
            )
        is_stamped = is_target & self.is_active(round)
        return Drawn(held.rows, held.labels, is_stamped, self.attack.stamp)

    def forge(self, state: State, updates: Tensor, context: Context) -> None:
        """Replace the members' rows of `updates`."""
        acting = torch.from_numpy(self.acting(context.clients.numpy(), context.round))
        if not (self.attack.forge and acting.any()):
            return
        with seeded(context.streams.integer(self.name, round=context.round)):
            own = replace(context, state=state.of_hook(self.name))
            forgery = self.attack.forge(updates, acting, own)
        shape = [int(acting.sum()), updates.shape[1]]
        if not (
            isinstance(forgery, Forgery)
            and list(forgery.updates.shape) == shape
            and all(isinstance(value, Tensor) for value in forgery.state.values())
        ):
            raise FedassayError(
                f"{self.name}: in round {context.round} forge must return a Forgery with updates "
                f"of shape {shape}, and only tensors in its state."
            )
        updates[acting] = forgery.updates.detach().to(updates.dtype)
        state.set_hook(self.name, forgery.state)
