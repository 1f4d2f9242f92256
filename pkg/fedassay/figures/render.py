"""Drawing any figure by name."""

from collections.abc import Callable
from pathlib import Path

import matplotlib as mpl

from fedassay.analysis.results import Results
from fedassay.figures import incentives, inference, privacy, training
from fedassay.figures.style import RC, Drawn, save

DRAWINGS: dict[str, Callable[[Results], Drawn]] = {
    draw.__name__: draw
    for draw in (
        training.accuracy,
        training.loss,
        training.final_accuracy,
        training.exclusions,
        training.sites,
        training.site_gains,
        incentives.incentives,
        incentives.settlement,
        privacy.privacy,
        privacy.score,
        privacy.gap,
        privacy.allocation_effect,
        inference.inference,
        inference.lift_heatmap,
        inference.auroc_heatmap,
        inference.lift_against_epsilon,
        inference.lift_against_score,
    )
}


def render(results: Results, name: str, folder: Path) -> None:
    with mpl.rc_context(RC):
        save(DRAWINGS[name](results), results, folder / name)
