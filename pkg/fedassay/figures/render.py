"""Drawing any figure by name."""

from pathlib import Path

import matplotlib as mpl

from fedassay.analysis.results import Results
from fedassay.figures import incentives, inference, poisoning, privacy, training
from fedassay.figures.style import RC, save

FAMILIES = (training, poisoning, incentives, privacy, inference)


def render(results: Results, name: str, folder: Path) -> None:
    """A figure is drawn by the function of its name."""
    draw = next(getattr(family, name) for family in FAMILIES if hasattr(family, name))
    with mpl.rc_context(RC):
        save(draw(results), results, folder / name)
