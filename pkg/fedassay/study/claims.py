"""Claims that a study declares over its results."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import model_validator

from fedassay.errors import listed, suggest
from fedassay.study.keys import Conflict, Positive, Section, Text, When, one_of
from fedassay.study.sweep import label

HIGHER_IS_BETTER = (
    *("accuracy", "balanced_accuracy", "client_mean_accuracy", "selected_accuracy"),
    *("precision", "recall", "rider_auroc", "saving", "k_gap"),
    *("loss_ratio", "selected_loss_ratio", "honest_net_gain", "surplus"),
)
ATTACK_METRICS = ("lift", "auroc", "top_k")
LOWER_IS_BETTER = (
    *("loss", "selected_loss", "fact_loss", "attack_success", "honest_excluded"),
    *("epsilon", "epsilon_rdp", "epsilon_region", "k_star", "audit_epsilon"),
    *("rider_net_gain", "misreport_gain", *ATTACK_METRICS),
)
CHANNELS = ("A1", "A2_topo", "A2_org", "A2_full", "index_only", "permuted")
TESTS = ("better_than", "equivalent_to", "at_least", "at_most")

Choice = dict[str, Any]


class Claim(Section):
    """A claim, with one of `better_than`, `equivalent_to`, `at_least` and `at_most`."""

    says: Text
    """The claim in plain words."""
    metric: Annotated[str, one_of(*HIGHER_IS_BETTER, *LOWER_IS_BETTER)] = "accuracy"
    """A column of `runs.csv` or `inference.csv`."""
    channel: Annotated[str, one_of(*CHANNELS), When("metric", *ATTACK_METRICS)] = "A1"
    """Which of TADI's channels or controls."""
    where: Choice = {}
    """Swept keys and their values. Runs that differ in other keys are averaged within a seed."""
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

    def check(self, cells: Sequence[Choice]) -> None:
        """`cells` are the sweep's labels."""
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


def chosen(cells: Sequence[Choice], choice: Choice) -> list[int]:
    wanted = {key: label(value) for key, value in choice.items()}
    return [n for n, cell in enumerate(cells) if all(cell[k] == v for k, v in wanted.items())]
