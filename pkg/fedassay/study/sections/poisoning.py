"""The `attack` and `defence` sections."""

from typing import Annotated

from pydantic import Field

from fedassay.study.keys import PLUGIN, Natural, Options, Positive, Section, Share, When, one_of


class Attack(Section):
    name: Annotated[str, one_of("label_flip", PLUGIN)] = "label_flip"
    clients: Natural
    fraction: Annotated[Share, When("name", "label_flip")] = 1.0
    options: Annotated[Options, When("name", PLUGIN)] = {}


class Defence(Section):
    name: Annotated[str, one_of("mean", "pid", "oracle", PLUGIN)] = "mean"
    gains: Annotated[
        list[Annotated[float, Field(ge=0)]], Field(min_length=3, max_length=3), When("name", "pid")
    ] = [1.0, 0.05, 0.5]
    threshold: Annotated[Positive | None, When("name", "pid")] = None
    warmup: Annotated[Natural, When("name", "pid")] = 10
    cap: Annotated[float, Field(ge=0, lt=1), When("name", "pid")] = 0.3
    options: Annotated[Options, When("name", PLUGIN)] = {}
