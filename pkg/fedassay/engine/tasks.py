"""What a model is trained for: the loss, its gradient at the outputs, and the metrics of a round.

Outputs are `[..., outputs, records]` and labels `[..., records]`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from fedassay.errors import FedassayError

Outcomes = dict[str, Tensor]
Weighting = dict[str, tuple[str, np.ndarray]]
"""For each metric, the outcome that it is the mean of, and each record's weight in it."""


class Task(Protocol):
    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Each record's."""

    def gradient(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Of each record's loss, at its outputs."""

    def predictions(self, outputs: Tensor) -> Tensor:
        """What the outputs mean to a user."""

    def outcomes(self, predictions: Tensor, labels: Tensor) -> Outcomes:
        """Each test record's `loss`, and what else the metrics average."""

    def metrics(self, labels: np.ndarray) -> Weighting:
        """Those beside the loss."""


class Classification:
    """The cross-entropy of one logit for each class."""

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return -outputs.log_softmax(-2).gather(-2, labels.unsqueeze(-2)).squeeze(-2)

    def gradient(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs.softmax(-2).scatter_(-2, labels.unsqueeze(-2), -1.0, reduce="add")

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs

    def outcomes(self, predictions: Tensor, labels: Tensor) -> Outcomes:
        is_correct = predictions.max(-2).indices == labels
        return {"loss": self.loss(predictions, labels), "correct": is_correct}

    def metrics(self, labels: np.ndarray) -> Weighting:
        return {
            "accuracy": ("correct", np.ones(len(labels))),
            "balanced_accuracy": ("correct", 1 / np.bincount(labels)[labels]),
        }


@dataclass(frozen=True)
class Regression:
    """½ (output − (y − mean) / std)², so that one learning rate serves targets of any scale."""

    mean: float = 0.0
    std: float = 1.0

    def scaled(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.std).float()

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.gradient(outputs, labels).squeeze(-2).square() / 2

    def gradient(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return outputs - self.scaled(labels).unsqueeze(-2)

    def predictions(self, outputs: Tensor) -> Tensor:
        return outputs * self.std + self.mean

    def outcomes(self, predictions: Tensor, labels: Tensor) -> Outcomes:
        errors = predictions.squeeze(-2) - labels
        return {"loss": (errors / self.std) ** 2 / 2, "square": errors**2, "absolute": errors.abs()}

    def metrics(self, labels: np.ndarray) -> Weighting:
        ones = np.ones(len(labels))
        return {"rmse": ("square", ones), "mae": ("absolute", ones)}


@dataclass(frozen=True)
class OwnLoss:
    """A task that is trained on the user's loss, and tested as before.

    `function(outputs, labels)` takes `[records, outputs]`, and gives each record's loss. It meets
    each record alone, so that neither padding nor another client can enter a record's gradient.
    """

    task: Task
    function: Callable[[Tensor, Tensor], Tensor]

    def predictions(self, outputs: Tensor) -> Tensor:
        return self.task.predictions(outputs)

    def outcomes(self, predictions: Tensor, labels: Tensor) -> Outcomes:
        return self.task.outcomes(predictions, labels)

    def metrics(self, labels: np.ndarray) -> Weighting:
        return self.task.metrics(labels)

    def _targets(self, labels: Tensor) -> Tensor:
        return self.task.scaled(labels) if isinstance(self.task, Regression) else labels

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        each = torch.vmap(lambda output, label: self.function(output[None], label[None]).sum())
        return each(outputs.mT.flatten(0, -2), self._targets(labels).flatten()).view(labels.shape)

    def gradient(self, outputs: Tensor, labels: Tensor) -> Tensor:
        with torch.enable_grad():
            leaf = outputs.detach().requires_grad_()
            return torch.autograd.grad(self.loss(leaf, labels).sum(), leaf)[0].contiguous()

    def check(self, classes: int) -> None:
        outputs = torch.linspace(-1, 2, 4 * classes).view(4, classes).sin()
        is_regression = isinstance(self.task, Regression)
        labels = torch.arange(4.0) if is_regression else torch.arange(4) % classes
        whole = self.function(outputs, self._targets(labels))
        try:
            alone = self.loss(outputs.T, labels)
        except RuntimeError as error:
            raise FedassayError(
                f"training.loss: cannot be run on each record alone ({error}). Use torch.where in "
                "place of `if` and of masks, and take no .item()."
            ) from None
        together = whole.flatten() if whole.numel() > 1 else whole.reshape(1)
        if not any(
            one.shape == together.shape and torch.allclose(one, together, 1e-4, 1e-6)
            for one in (alone, alone.mean()[None])
        ):
            raise FedassayError(
                "training.loss: must give each record's loss or their plain mean, and no record's "
                "may depend on another. Pass reduction='none' to torch's losses."
            )
