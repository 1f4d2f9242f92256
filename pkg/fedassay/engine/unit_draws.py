"""Dropout and augmentation under DP-SGD, where each unit's draws must be its own.

Drawn by position in the batch, one unit's absence would redraw the masks of all that follow it,
and move the clipped sum by several clips.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from fedassay.randomness import Streams, uniform


@dataclass
class UnitDraws:
    """For one client's batch. Row i of every draw depends on `units[i]`, and on no other."""

    streams: Streams
    client: int
    round: int
    step: int
    units: np.ndarray
    masks_drawn: int = 0

    def part(self, rows: slice) -> "UnitDraws":
        return replace(self, units=self.units[rows], masks_drawn=0)

    def random(self, shape: tuple[int, int]) -> np.ndarray:
        """As NumPy's generator gives, for augmentation."""
        return uniform(self._words("augment", shape[1]))

    def seeds(self) -> list[int]:
        return self._words("seed", 1)[:, 0].tolist()

    def mask(self, shape: torch.Size, kept: float) -> Tensor:
        """The next layer's `[units, *shape]` booleans, each true with probability `kept`."""
        self.masks_drawn += 1
        words = self._words(f"mask{self.masks_drawn}", -(-shape.numel() // 2))
        halves = np.ascontiguousarray(words).view(np.uint32)[:, : shape.numel()]
        return torch.from_numpy(halves < round(kept * 2**32)).view(len(words), *shape)

    def _words(self, purpose: str, count: int) -> np.ndarray:
        return self.streams.keyed(
            f"{purpose}/{self.step}", self.units, count, self.client, self.round
        )


class OwnMasks(TorchDispatchMode):
    """Under `vmap`, gives each kind of dropout the units' own masks, and refuses any other draw."""

    def __init__(self, draws: UnitDraws) -> None:
        super().__init__()
        self.draws = draws

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in op.tags:
            return op(*args, **kwargs or {})
        aten = torch.ops.aten
        if op is aten.native_dropout.default and len(args[0]) == len(self.draws.units):
            mask = torch.empty_like(args[0], dtype=torch.bool)
            mask.copy_(self.draws.mask(args[0].shape[1:], 1 - args[1]))
            return args[0] * mask / (1 - args[1]), mask
        if op in (aten.bernoulli_.float, aten.bernoulli.p) and len(args[0]) == len(
            self.draws.units
        ):
            mask = self.draws.mask(args[0].shape[1:], args[1] if args[1:] else 0.5)
            return (args[0] if op is aten.bernoulli_.float else torch.empty_like(args[0])).copy_(
                mask
            )
        raise RuntimeError(f"{op} draws by position")
