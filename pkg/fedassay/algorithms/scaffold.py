"""SCAFFOLD (Karimireddy et al., 2020), with its option II."""

from torch import Tensor

from fedassay.engine.flat import Tensors
from fedassay.engine.hooks import Client, ClientRule


def scaffold() -> ClientRule:
    """Each step goes along g − cᵢ + c. After K steps at rate η, cᵢ ← cᵢ − c − Δᵢ / (Kη).

    c is the unweighted mean of all clients' cᵢ, as published, while updates are weighted by size.
    Under privacy cᵢ follows from the noisy update Δᵢ, and so costs nothing.
    """

    def drift(client: Client) -> Tensor:
        return client.state["control"] - client.means["control"]

    def remember(update: Tensor, client: Client) -> Tensors:
        return {"control": drift(client) - update / (client.steps * client.lr)}

    return ClientRule(
        lambda gradient, client: gradient - drift(client),
        remember,
        keeps=("control",),
        sends=("control",),
        takes_rows=True,
    )
