"""The `incentives` and `free_riders` sections."""

from typing import Annotated

from pydantic import Field

from fedassay.study.keys import Natural, Positive, Section, one_of


class FreeRiders(Section):
    clients: Natural
    share: Annotated[float, Field(gt=0, le=1)] = 0.25


class Incentives(Section):
    name: Annotated[str, one_of("fact")] = "fact"
    cost: Positive
    k: Positive = 2.0
    alpha: Annotated[float, Field(ge=0, lt=2)] = 2 - 1e-6
