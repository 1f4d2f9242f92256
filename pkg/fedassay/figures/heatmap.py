"""Annotated heatmaps of a value over two keys, a panel for each value of the others."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fedassay.figures.panels import grid, label_categories, shown
from fedassay.figures.style import wrap


def draw_heatmaps(
    table: pd.DataFrame,
    rows: str,
    columns: str,
    facets: Sequence[str],
    label: str,
    text: Callable[[pd.Series], str],
    centre: float | None = None,
) -> Figure:
    """`table` has a `value` for each cell. With a `centre`, colours diverge from it."""
    down, across = list(table[rows].unique()), list(table[columns].unique())
    figure, panels = grid(
        table, facets, 1, min(0.72 * len(across) + 2.0, 6.6), max(1.4, 0.32 * len(down) + 0.4)
    )
    values = table["value"].dropna()
    scale: Any = {"cmap": "Blues", "vmin": 0, "vmax": max(values.max(), 1e-9)}
    if centre is not None:
        reach = max(1e-9, (values - centre).abs().max())
        scale = {"cmap": "PuOr_r", "vmin": centre - reach, "vmax": centre + reach}
    for axes, own, _, _ in panels:
        cells = np.full((len(down), len(across)), np.nan)
        places = [
            (down.index(row[rows]), across.index(row[columns]), row) for _, row in own.iterrows()
        ]
        for y, x, row in places:
            cells[y, x] = row["value"]
        image = axes.imshow(cells, aspect="auto", **scale)
        for y, x, row in places:
            is_known = np.isfinite(row["value"])
            is_dark = is_known and sum(image.to_rgba(row["value"])[:3]) < 1.5
            words = text(row) if is_known else "n/a"
            axes.text(
                x, y, words, ha="center", va="center", fontsize=6, color="w" if is_dark else "k"
            )
        axes.set_yticks(range(len(down)), [wrap(shown(value), 26) for value in down])
        label_categories(axes, across)
        axes.set(xlabel=columns, ylabel=rows)
        figure.colorbar(image, ax=axes, label=wrap(label, max(18, int(5 * len(down)))))
    return figure
