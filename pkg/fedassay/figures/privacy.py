"""Noise, ε and Fulcrum's score. Only `allocation_effect` needs training."""

import math
from dataclasses import replace

import pandas as pd

from fedassay.analysis.comparisons import ALLOCATION, against_uniform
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
    over_sweep,
)
from fedassay.figures.style import Drawn

SCORE_IS_NO_GUARANTEE = "K* is a score for sharing out noise, not a guarantee; ε is the guarantee."
WORST_EPSILON = Metric("epsilon", "Worst client's ε", log=True, worst=True)


def privacy(results: Results) -> Drawn:
    table = results.table("allocation")
    metrics = [
        Metric("noise_multiplier", "Noise multiplier σ", limits=(0, math.inf)),
        Metric("epsilon", "ε against a client's own updates", log=True, worst=True),
    ]
    if "epsilon_region" in table:
        metrics.append(Metric("epsilon_region", "ε against regional sums", log=True, worst=True))
    deltas = ", ".join(f"{delta:g}" for delta in table["delta"].unique())
    caption = (
        f"Each client's noise, and the ε at δ = {deltas} that it buys if the client takes part in "
        "every round. Lower ε is more private. σ is the mean over seeds, with its 95% Student-t "
        "interval, and ε the largest."
    )
    layout = beside(table, results.varied, "client", x_label="Client")
    return Drawn(*draw_panels(table, metrics, layout), caption)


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


def audit(results: Results) -> Drawn:
    runs = results.table("runs").dropna(subset="audit_epsilon")
    bounds = {"upper, by the accountant": "epsilon", "lower, by the audit": "audit_epsilon"}
    table = pd.concat(
        runs.assign(bound=name, claim=runs[column]) for name, column in bounds.items()
    )
    caption = (
        "Two bounds on the least private client's ε. The lower one holds with "
        f"{runs['audit_confidence'].iloc[0]:.1%} confidence in each run. Above the upper one, it "
        f"would show a fault in the training code; below, it proves no privacy. {INTERVALS}"
    )
    is_wide = runs["epsilon"].max() > 30 * runs["epsilon"].min()
    metric = Metric("claim", "ε", log=is_wide, limits=(0, math.inf))
    layout = over_sweep(table, results.varied, "bound", "bars")
    return Drawn(*draw_panels(table, [metric], layout), caption)
