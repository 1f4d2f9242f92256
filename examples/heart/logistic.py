"""FLamby's baseline model: logistic regression with a single logit."""

from torch import Tensor, nn
from torch.nn.functional import pad


class Logistic(nn.Linear):
    def forward(self, records: Tensor) -> Tensor:
        # The softmax of (0, z) is the sigmoid of z.
        return pad(super().forward(records), (1, 0))


def build(shape: tuple[int, ...], classes: int) -> nn.Module:
    return Logistic(shape[0], 1)
