"""A client rule and a loss of your own."""

from torch import Tensor
from torch.nn.functional import cross_entropy

from fedassay.engine.hooks import Client, ClientRule


def shared_momentum(weight: float = 0.5) -> ClientRule:
    """Each step leans towards the mean direction of all clients' last rounds."""

    def correct(gradient: Tensor, client: Client) -> Tensor:
        return gradient + weight * client.means["direction"]

    def remember(update: Tensor, client: Client) -> dict[str, Tensor]:
        return {"direction": -update / (client.steps * client.lr)}

    return ClientRule(correct, remember, keeps=("direction",), sends=("direction",))


def focal(outputs: Tensor, labels: Tensor) -> Tensor:
    """Lin et al. (2017). It gives one loss for each record."""
    losses = cross_entropy(outputs, labels, reduction="none")
    return (1 - (-losses).exp()) ** 2 * losses
