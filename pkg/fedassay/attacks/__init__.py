"""Attacks that poison the data or the updates, and free riders."""

from typing import Annotated, Self

from pydantic import model_validator

from fedassay.declare import Attack
from fedassay.study.keys import ClassName, Conflict, Positive, Section, Share, When, one_of


class Poison(Section):
    fraction: Share | None = None
    """The share of an attacker's records that it poisons: by default 1, or 0.5 for a backdoor."""
    target: ClassName | None = None
    """The class that a targeted flip or a backdoor aims at. By default the first."""


class Flip(Poison):
    flip: Annotated[str, one_of("shift", "random", "targeted")] = "shift"
    """To the next class, to a random other one, or from `source` to `target`."""
    source: Annotated[ClassName | None, When("flip", "targeted", required=True)] = None
    """The class that a targeted flip relabels."""

    @model_validator(mode="after")
    def _aims_at_a_class(self) -> Self:
        if self.flip != "targeted" and self.target is not None:
            raise Conflict(
                "target", "applies to a targeted flip. Set flip: targeted, or remove it."
            )
        return self


class Scale(Section):
    scale: Positive | None = None
    """The sign flip's factor (1), the noise's deviation (1), ALIE's z or IPM's ε (2)."""


DECLARES = (
    Attack(
        "label_flip",
        ".labels:label_flip",
        "Label flip",
        Flip,
        classes=("source", "target"),
        targeted=lambda options: options.flip == "targeted",
        forges=False,
    ),
    Attack("backdoor", ".labels:backdoor", "Backdoor", Poison, classes=("target",), forges=False),
    Attack("sign_flip", ".updates:sign_flip", "Sign flip", Scale, targeted=False),
    Attack("gaussian", ".updates:gaussian", "Gaussian", Scale, targeted=False),
    Attack("alie", ".updates:alie", "ALIE", Scale, targeted=False),
    Attack("ipm", ".updates:ipm", "IPM", Scale, targeted=False),
    Attack("min_max", ".updates:min_max", "Min-max", targeted=False),
)
