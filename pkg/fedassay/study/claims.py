"""Claims that a study declares over its results."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Self

from pydantic import model_validator

from fedassay.errors import listed, suggest
from fedassay.study.keys import Conflict, Positive, Section, Text, When, one_of
from fedassay.study.sections.privacy import CHANNELS, CONTROLS
from fedassay.study.settings import Settings
from fedassay.study.sweep import label

ATTACK_METRICS = ("lift", "auroc", "top_k")
GUARANTEES = ("epsilon", "epsilon_rdp", "epsilon_region")
LOWER_IS_BETTER = (
    *("loss", "selected_loss", "fact_loss", "attack_success", "honest_excluded", "k_star"),
    *("audit_epsilon", "rider_net_gain", "misreport_gain", *GUARANTEES, *ATTACK_METRICS),
)
_FACT = ("selected_accuracy", "selected_loss", "fact_loss", "loss_ratio", "selected_loss_ratio")
NEEDS: dict[tuple[str, ...], tuple[str, Callable[[Settings], object]]] = {
    ("accuracy", "balanced_accuracy", "client_mean_accuracy", "loss", *GUARANTEES): ("", bool),
    ("precision", "recall", "honest_excluded"): ("a defence", lambda s: not s.defence.is_fedavg),
    ("attack_success",): ("a targeted attack", lambda s: s.attack and s.attack.is_targeted),
    ("rider_auroc",): ("riders who send noise or replay", lambda s: s.watches_riders),
    ("saving",): ("allocated noise", lambda s: s.privacy and not s.privacy.noise_multiplier),
    ("k_star", "k_gap"): ("a budget and a leverage", lambda s: s.privacy and s.privacy.is_scored),
    ("audit_epsilon",): ("privacy.audit", lambda s: s.privacy and s.privacy.audit),
    (*_FACT, "honest_net_gain", "misreport_gain", "surplus"): (
        "incentives",
        lambda s: s.incentives,
    ),
    ("rider_net_gain",): ("incentives and free riders", lambda s: s.incentives and s.free_riders),
    ATTACK_METRICS: ("inference", lambda s: s.inference),
}
METRICS = {metric: need for metrics, need in NEEDS.items() for metric in metrics}
TESTS = ("better_than", "equivalent_to", "at_least", "at_most")

Choice = dict[str, Any]


class Claim(Section):
    """A claim, with one of `better_than`, `equivalent_to`, `at_least` and `at_most`."""

    says: Text
    """The claim in plain words."""
    metric: Annotated[str, one_of(*METRICS)] = "accuracy"
    """A column of `runs.csv` or `inference.csv`."""
    channel: Annotated[str, one_of(*CHANNELS, *CONTROLS), When("metric", *ATTACK_METRICS)] = "A1"
    """Which of TADI's channels or controls."""
    where: Choice = {}
    """Swept keys and their values. Runs that differ in other keys are averaged within a seed;
    for an ε, the worst counts."""
    better_than: Choice | None = None
    """The rival, as changes to `where`. Better is higher for an accuracy, lower for a loss."""
    equivalent_to: Choice | None = None
    """The rival, from which the difference is within `margin`."""
    margin: Positive | None = None
    """In the metric's own units: 0.005 is half a point of accuracy."""
    at_least: float | None = None
    """A value for the metric, or for its difference from `relative_to`."""
    at_most: float | None = None
    """Likewise."""
    relative_to: Choice | None = None
    """A rival whose value is subtracted first, on each seed."""
    published: Text | None = None
    """What the paper reports, for the scorecard."""

    @model_validator(mode="after")
    def _has_one_test(self) -> Self:
        if sum(getattr(self, test) is not None for test in TESTS) != 1:
            raise Conflict("says", f"'{self.says}' needs exactly one of {listed(TESTS)}.")
        if (self.margin is None) != (self.equivalent_to is None):
            raise Conflict("margin", "goes with equivalent_to. Give both, or neither.")
        if self.relative_to is not None and self.at_least is None and self.at_most is None:
            raise Conflict("relative_to", "goes with at_least or at_most. Remove it.")
        return self

    @property
    def rival(self) -> Choice | None:
        named = (self.better_than, self.equivalent_to, self.relative_to)
        return next((self.where | changes for changes in named if changes is not None), None)

    def check(self, cells: Sequence[Choice], settings: Sequence[Settings]) -> None:
        """`cells` are the sweep's labels, for each of its `settings`."""
        for key, value in [*self.where.items(), *(self.rival or {}).items()]:
            if key not in cells[0]:
                remedy = suggest(key, cells[0]) if cells[0] else "Add a sweep."
                raise Conflict("claims", f"'{self.says}' names {key}, which is not swept. {remedy}")
            if not chosen(cells, {key: value}):
                values = dict.fromkeys(str(cell[key]) for cell in cells)
                raise Conflict(
                    "claims",
                    f"'{self.says}' asks for {key} = {label(value)}, which the sweep lacks. "
                    f"Use one of: {'; '.join(values)}.",
                )
        if self.rival is not None and set(chosen(cells, self.where)) & set(
            chosen(cells, self.rival)
        ):
            raise Conflict(
                "claims",
                f"'{self.says}' compares runs with themselves. Under where, give another value "
                "for a key that the rival names.",
            )
        needed, is_met = METRICS[self.metric]
        places = chosen(cells, self.where) + chosen(cells, self.rival or self.where)
        if not all(is_met(settings[place]) for place in places):
            raise Conflict(
                "claims",
                f"'{self.says}' tests {self.metric}, which needs {needed} in each of its runs. Add "
                "that, or choose other runs under where.",
            )


def chosen(cells: Sequence[Choice], choice: Choice) -> list[int]:
    wanted = {key: label(value) for key, value in choice.items()}
    return [n for n, cell in enumerate(cells) if all(cell[k] == v for k, v in wanted.items())]
