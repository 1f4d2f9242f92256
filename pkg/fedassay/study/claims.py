"""Claims that a study declares over its results."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import model_validator

from fedassay.declare import Metric
from fedassay.errors import listed, suggest
from fedassay.study.keys import Conflict, Positive, Section, Text
from fedassay.study.settings import Settings
from fedassay.study.sweep import label

TESTS = ("better_than", "equivalent_to", "at_least", "at_most")

Choice = dict[str, Any]


class Claim(Section):
    """A claim, with one of `better_than`, `equivalent_to`, `at_least` and `at_most`."""

    says: Text
    """The claim in plain words."""
    metric: Text = "accuracy"
    """One of the [metrics](#metrics), or your own."""
    channel: Text | None = None
    """Which of an inference attack's channels or controls. By default the first, TADI's `A1`."""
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

    def checked(
        self, cells: Sequence[Choice], settings: Sequence[Settings], metrics: Mapping[str, Metric]
    ) -> Self:
        """The claim with its metric and channel settled. `cells` are the sweep's labels, for each
        of its `settings`."""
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
        places = chosen(cells, self.where) + chosen(cells, self.rival or self.where)
        name = "attacker_auroc" if self.metric == "auroc" else self.metric
        if name not in metrics:
            raise Conflict("claims.metric", f"'{name}' is not known. {suggest(name, metrics)}")
        metric = metrics[name]
        if not all(metric.applies(settings[place]) for place in places):
            raise Conflict(
                "claims",
                f"'{self.says}' tests {name}, which needs {metric.needs} in each of its runs. Add "
                "that, or choose other runs under where.",
            )
        if self.channel and self.channel not in metric.channels:
            remedy = suggest(self.channel, metric.channels) if metric.channels else "Remove it."
            raise Conflict("claims.channel", f"{name} has no channel '{self.channel}'. {remedy}")
        channel = self.channel or next(iter(metric.channels), None)
        return self.model_copy(update={"metric": name, "channel": channel})


def chosen(cells: Sequence[Choice], choice: Choice) -> list[int]:
    wanted = {key: label(value) for key, value in choice.items()}
    return [n for n, cell in enumerate(cells) if all(cell[k] == v for k, v in wanted.items())]
