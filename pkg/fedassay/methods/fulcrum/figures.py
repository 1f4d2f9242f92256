"""Fulcrum's score, and what an allocation costs. Only `allocation_effect` needs training."""

import math
from dataclasses import replace

from fedassay.analysis.results import Results
from fedassay.figures.heatmap import draw_heatmaps
from fedassay.figures.panels import (
    INTERVALS,
    Layout,
    Metric,
    along_sweep,
    beside,
    draw_panels,
    is_numeric,
)
from fedassay.figures.style import Drawn
from fedassay.methods.fulcrum.comparisons import ALLOCATION, against_uniform

SCORE_IS_NO_GUARANTEE = "K* is a score for sharing out noise, not a guarantee; ε is the guarantee."
WORST_EPSILON = Metric("epsilon", "Worst client's ε", log=True, worst=True)


def score(results: Results) -> Drawn:
    table = results.table("allocation").dropna(subset="k_star")
    keys = [key for key in results.varied if key != ALLOCATION]
    if not keys:
        layout = Layout(ALLOCATION if results.varied else "delta")
    else:
        layout = along_sweep(table, ["privacy.budget"] if "privacy.budget" in keys else keys)
        rest = beside(table, results.varied, layout.x)
        layout = replace(layout, hue=rest.hue, facets=rest.facets)
    metric = Metric(
        "k_star", "Score K* (no guarantee)", log=True, worst=True, reference=math.log(20)
    )
    caption = (
        f"Fulcrum's score, and the worst client's ε beneath it. {SCORE_IS_NO_GUARANTEE} Above the "
        "dashed line, ln 20, K* exceeds all that there is to learn about a share with 20 levels. "
        "Both are the largest over seeds."
    )
    return Drawn(*draw_panels(table, [metric, WORST_EPSILON], layout), caption)


def gap(results: Results) -> Drawn:
    table = results.table("allocation").dropna(subset="k_star")
    table = table[table[ALLOCATION] == "fulcrum"] if ALLOCATION in table else table
    keys = sorted(
        (key for key in results.varied if key != ALLOCATION), key=lambda key: is_numeric(table[key])
    )
    summary = table.groupby(keys, sort=False).agg(
        value=("k_gap", "mean"), k_star=("k_star", "mean"), epsilon=("epsilon", "max")
    )
    summary = summary.reset_index()
    figure = draw_heatmaps(
        summary,
        keys[0],
        keys[1],
        keys[2:],
        "Gap in score (no guarantee)",
        lambda cell: (
            f"{cell['value']:.3f}\nε {cell['epsilon']:,.{0 if cell['epsilon'] >= 100 else 1}f}"
        ),
    )
    caption = (
        "How far Fulcrum's allocation lowers the score below that of uniform noise, as the mean "
        f"over seeds, with the worst client's ε under that allocation. {SCORE_IS_NO_GUARANTEE}"
    )
    return Drawn(figure, summary, caption)


def allocation_effect(results: Results) -> Drawn:
    table = against_uniform(results.table("runs"), results.varied)
    keys = [key for key in results.varied if table[key].nunique() > 1] or [ALLOCATION]
    metric = Metric("gain", "Accuracy over uniform noise, in points", reference=0)
    caption = (
        "Mean accuracy on clients' own test records, less that under uniform noise on the same "
        f"seed. {INTERVALS}"
    )
    return Drawn(*draw_panels(table, [metric], along_sweep(table, keys)), caption)
