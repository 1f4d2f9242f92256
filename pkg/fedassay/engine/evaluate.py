"""A model's predictions, loss and accuracy on held-out records."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from fedassay.engine.flat import FlatModel, Tensors
from fedassay.engine.records import Records
from fedassay.engine.state import State

CHUNK_FLOATS = 2**19
METRICS = ("accuracy", "balanced_accuracy", "loss")


@torch.no_grad()
def predict(model: FlatModel, state: State, row: int, records: Records, rows: Tensor) -> Tensor:
    """The logits of one of `state`'s models."""
    model.load(state.weights, state.buffers, row)
    model.module.eval()
    chunk = max(8, CHUNK_FLOATS // records.inputs[0].numel())
    return torch.cat([model.module(records.fetch(part)) for part in rows.split(chunk)])


def score(model: FlatModel, state: State, records: Records, rows: Tensor) -> Tensors:
    """The accuracy, balanced accuracy and mean cross-entropy of each of `state`'s models."""
    labels = records.labels[rows]
    counts = labels.bincount().double()
    balance = 1 / (counts[labels] * counts.count_nonzero())
    scores = torch.empty(len(METRICS), len(state.weights), dtype=torch.float64)
    for row in range(len(state.weights)):
        logits = predict(model, state, row, records, rows)
        correct = (logits.argmax(1) == labels).double()
        loss = cross_entropy(logits.double(), labels)
        scores[:, row] = torch.stack([correct.mean(), correct @ balance, loss])
    return dict(zip(METRICS, scores, strict=True))
