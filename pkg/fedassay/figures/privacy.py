"""Each client's noise and ε, and the audit's bound."""

import math

import pandas as pd

from fedassay.analysis.results import Results
from fedassay.figures.panels import (
    INTERVALS,
    Metric,
    beside,
    draw_panels,
    over_sweep,
)
from fedassay.figures.style import Drawn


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
