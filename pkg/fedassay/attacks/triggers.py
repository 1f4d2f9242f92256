"""Triggers: x ← (1 − α)·x + α·pattern, in the model's scaled inputs, for images and tables."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

STRONG = 2.0
"""A bright pixel, or a feature two deviations above its mean."""
BARS = 4


@dataclass(frozen=True)
class Trigger:
    """corner:  a square, a seventh of the side, at the top left (Gu et al., 2017); or 3 features.
    checker: such a square of dark and bright pixels in the centre; or 4 features in the middle.
    blend:   a fixed random pattern over the whole record (Chen et al., 2017).
    bars:    four bars near the top left (Xie et al., 2020); or the first 4 features.
    """

    name: str = "corner"
    opacity: float | None = None
    """α where the trigger lies: by default 1. A blend of d values is as plain to a model as α·√d
    is large, so its α is 2.4 / √d, within 0.15 and 0.5."""
    bounds: tuple[float, float] = (-STRONG, STRONG)
    """The darkest and the brightest value."""
    bars: tuple[int, ...] = tuple(range(BARS))
    """Which of the bars are drawn."""

    def __call__(self, inputs: Tensor, pattern: Tensor | None = None) -> Tensor:
        """Differentiable in a `pattern` that takes the place of its own."""
        alpha, own = (part.to(inputs.device) for part in _drawn(self, inputs.shape[1:]))
        pattern = own if pattern is None else pattern.to(inputs.device)
        return torch.lerp(inputs.float(), pattern, alpha).to(inputs.dtype)

    def pattern(self, shape: torch.Size) -> Tensor:
        return _drawn(self, shape)[1]


@lru_cache(64)
def _drawn(trigger: Trigger, shape: torch.Size) -> tuple[Tensor, Tensor]:
    """α and the pattern, each of one record's shape."""
    (dark, bright), is_table = trigger.bounds, len(shape) == 1
    mask, pattern = np.zeros(shape), np.full(shape, bright)
    side = max(2, shape[-1] // 7)
    if trigger.name == "corner":
        mask[np.s_[:3] if is_table else np.s_[..., :side, :side]] = 1
        pattern[:] = STRONG
    elif trigger.name == "checker":
        sides = [4] if is_table else [side, side]
        starts = [max(0, (n - s) // 2) for n, s in zip(shape[-2:], sides, strict=True)]
        mask[..., *(slice(a, a + s) for a, s in zip(starts, sides, strict=True))] = 1  # type: ignore[index]
        pattern[..., np.indices(shape[-2:]).sum(0) % 2 == 1] = dark
    elif trigger.name == "blend":
        mask[:] = 1
        pattern = np.random.default_rng(0).choice(trigger.bounds, shape)
    else:
        for bar in trigger.bars:
            top, left = bar // 2 * max(2, side - 1), bar % 2 * (side + side // 2)
            area = np.s_[..., top : top + 1, left : left + side]
            mask[bar % shape[0] if is_table else area] = 1
    faint = np.clip(2.4 / shape.numel() ** 0.5, 0.15, 0.5)
    opacity = trigger.opacity or (faint if trigger.name == "blend" else 1)
    return torch.from_numpy(opacity * mask).float(), torch.from_numpy(pattern).float()
