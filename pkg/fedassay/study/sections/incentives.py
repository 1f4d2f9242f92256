"""The `incentives` and `free_riders` sections."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from fedassay.study.keys import Conflict, Natural, Positive, Section, Text, When, one_of
from fedassay.study.sections.training import Training

Costs = Positive | list[Positive] | dict[Text, Positive]


class FreeRiders(Section):
    """The last clients, who keep their full averaging weight and do less than they declare."""

    name: Annotated[str, one_of("less_data", "noise", "replay")] = "less_data"
    """They train on part of their data, send pure noise, or replay the last global update."""
    clients: Natural
    """How many free riders there are."""
    share: Annotated[float, Field(gt=0, le=1), When("name", "less_data")] = 0.25
    """The part of its data that a rider uses."""


class Incentives(Section):
    """FACT, which sets each agent's contribution from its cost, and settles after training."""

    name: Annotated[str, one_of("fact")] = "fact"
    """The mechanism."""
    cost: Costs
    """The true cost of a record: one for all agents, a list, or `{site: cost}`."""
    cost_spread: Annotated[float, Field(ge=0, le=0.25)] = 0.0
    """Draw each agent's cost from a normal with this deviation, as a share of `cost`."""
    reported_cost: dict[Text, Positive] = {}
    """`{agent: cost}` for agents who misreport. They contribute what the report calls for."""
    k: Positive = 2.0
    """The constant γσ²L."""
    alpha: Annotated[float, Field(ge=0, lt=2)] = 2 - 1e-6
    """The nearer to 2, the harsher the penalty for a shortfall."""
    local_training: Training | None = None
    """Replaces `training` for the local phase, as the published CIFAR-10 runs did."""

    @model_validator(mode="after")
    def _asks_for_records(self) -> Self:
        for key in ("cost", "reported_cost"):
            costs = getattr(self, key)
            costs = costs.values() if isinstance(costs, dict) else costs
            for cost in [costs] if isinstance(costs, float) else costs:
                if cost > self.k / 2:
                    raise Conflict(
                        key,
                        f"at {cost:g} an agent contributes m* = √(k / 2·cost) = 0 records. "
                        "A cost is in units of the loss, not money: for m records, give k / 2m², "
                        f"such as {self.k / 2e4:g} for 100.",
                    )
        return self
