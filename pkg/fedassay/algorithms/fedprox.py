"""FedProx (Li et al., 2020)."""

from torch import Tensor

from fedassay.engine.hooks import Client, ClientRule


def fedprox(mu: float) -> ClientRule:
    """Each step adds μ(y − x) to the gradient, for local weights y and the received model x."""

    def correct(gradient: Tensor, client: Client) -> Tensor:
        return gradient.add(client.weights - client.start, alpha=mu)

    return ClientRule(correct, takes_rows=True)
