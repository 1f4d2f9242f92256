"""The attack stage."""

from pathlib import Path

from fedassay.declare import load
from fedassay.study.settings import Settings


def attack(
    settings: Settings, dataset: Path, shadows: list[tuple[Path, int]], output: Path
) -> None:
    """Fit an arm's inference attacker on its shadow runs, each given as its record and seed."""
    assert settings.inference
    load(settings.inference.method.fit)(settings, dataset, shadows, output)
