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
    Defence("mean", ".robust:mean", "FedAvg", colour="#0072B2", logs=False),
    Defence("median", ".robust:median", "Median", colour="#E69F00", needs=MAJORITY, logs=False),
    Defence(
        "geometric_median",
        ".robust:geometric_median",
        "Geometric median",
        colour="#882255",
        needs=MAJORITY,
        logs=False,
    ),
    Defence(
        "centred_clipping",
        ".robust:centred_clipping",
        "Centred clipping",
        Radius,
        colour="#999933",
        needs=MAJORITY,
        logs=False,
    ),
    Defence(
        "trimmed_mean",
        ".robust:trimmed_mean",
        "Trimmed mean",
        colour="#332288",
        needs=("f",),
        logs=False,
        most_f=lambda n: (n - 1) // 2,
    ),
    Defence("krum", ".robust:krum", "Krum", colour="#8C510A", **_KRUM),
    Defence("multi_krum", ".robust:multi_krum", "Multi-Krum", colour="#CC79A7", **_KRUM),
    Defence("fltrust", ".robust:fltrust", "FLTrust", colour="#56B4E9", needs=("clean_set",)),
    Defence(
        "oracle", ".oracle:oracle", "Oracle", colour="#000000", needs=("attackers",), logs=False
    ),
)
