"""Rules that turn the clients' updates into one."""

from collections.abc import Iterator
from typing import Any

from fedassay.declare import Defence
from fedassay.study.keys import Positive, Section

MAJORITY = ("majority",)


class Radius(Section):
    radius: Positive | None = None
    """By default the median distance from the previous aggregate."""


def _too_few_for_krum(settings: Any, count: int, attackers: int) -> Iterator[str]:
    if count < (least := 2 * settings.tolerated + 3):
        name = settings.defence.name
        yield f"{name} assumes 2f + 3 = {least} clients or more, and hears {count}."


_KRUM: Any = {"needs": ("f",), "most_f": lambda n: n - 3, "warnings": _too_few_for_krum}

DECLARES = (
    Defence("mean", ".robust:mean", "FedAvg", logs=False),
    Defence("median", ".robust:median", "Median", needs=MAJORITY, logs=False),
    Defence(
        "geometric_median",
        ".robust:geometric_median",
        "Geometric median",
        needs=MAJORITY,
        logs=False,
    ),
    Defence(
        "centred_clipping",
        ".robust:centred_clipping",
        "Centred clipping",
        Radius,
        needs=MAJORITY,
        logs=False,
    ),
    Defence(
        "trimmed_mean",
        ".robust:trimmed_mean",
        "Trimmed mean",
        needs=("f",),
        logs=False,
        most_f=lambda n: (n - 1) // 2,
    ),
    Defence("krum", ".robust:krum", "Krum", **_KRUM),
    Defence("multi_krum", ".robust:multi_krum", "Multi-Krum", **_KRUM),
    Defence("fltrust", ".robust:fltrust", "FLTrust", needs=("clean_set",)),
    Defence("oracle", ".oracle:oracle", "Oracle", needs=("attackers",), logs=False),
)
