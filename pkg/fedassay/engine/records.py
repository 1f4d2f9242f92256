"""A data set's inputs and labels, as the engine reads them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Records:
    """`inputs` stay in their compact, memory-mapped form; a batch is scaled as it is fetched."""

    inputs: Tensor
    labels: Tensor
    classes: int
    mean: Tensor | None = None
    std: Tensor | None = None
    crop: int | None = None
    """The side of the central square that the model sees of an image that is not augmented."""
    augment: Callable[[Tensor, np.random.Generator], Tensor] | None = None

    def fetch(self, rows: Tensor, augment_with: np.random.Generator | None = None) -> Tensor:
        batch = self.inputs.index_select(0, rows).float()
        if self.augment and augment_with:
            batch = self.augment(batch, augment_with)
        elif self.crop:
            top, left = ((side - self.crop) // 2 for side in batch.shape[2:])
            batch = batch[:, :, top : top + self.crop, left : left + self.crop]
        if self.mean is not None and self.std is not None:
            batch = (batch - self.mean).div_(self.std)
        return batch
