"""The attack stage."""

from pathlib import Path

from fedassay.declare import load
from fedassay.study.settings import Settings


def attack(
    name: str, settings: Settings, dataset: Path, shadows: list[tuple[Path, int]], output: Path
) -> None:
    """Fit one of an arm's inference attackers on its shadow runs, each a record and a seed."""
    load(settings.inferences[name].method.fit)(settings, dataset, shadows, output)
