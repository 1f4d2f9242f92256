"""The `attack` and `defence` sections."""

from typing import Annotated

from fedassay import declare
from fedassay.study.keys import Count, Natural, one_of
from fedassay.study.methods import MethodSection, with_methods

AFTER_STEPS = "fedassay.defences.steps:after_steps"


@with_methods
class AttackSection(MethodSection):
    """Clients that poison the model. Who they are follows the seed."""

    kind = declare.Attack

    name: str = "label_flip"
    """A built-in attack, or your function that returns one."""
    clients: Natural
    """How many attackers there are."""
    start: Count = 1
    """The first round of the attack."""
    period: Count | None = None
    """Attack for this many rounds, be honest for as many, and so on."""

    @property
    def is_targeted(self) -> bool:
        targeted = self.method.targeted
        return bool(targeted(self.own) if callable(targeted) else targeted)

    def is_active(self, round: int) -> bool:
        since = round - self.start
        return since >= 0 and not (self.period and since // self.period % 2)


@with_methods
class DefenceSection(MethodSection):
    """How the server turns updates into the next model."""

    kind = declare.Defence

    name: str = "mean"
    """`mean` is FedAvg, and `oracle` is told who the attackers are."""
    steps: list[Annotated[str, one_of("clip", "nnm")]] = []
    """Applied first, in order: clipping to the median norm, and nearest-neighbour mixing."""
    tolerate: Natural | None = None
    """f, for trimming, Krum and `nnm`. By default the true number of attackers: their best case."""

    @property
    def is_fedavg(self) -> bool:
        return self.name == "mean" and not self.steps

    @property
    def counts_attackers(self) -> bool:
        return "f" in self.method.needs or "nnm" in self.steps
