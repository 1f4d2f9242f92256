"""How the federation learns, whom its defence excludes, and which sites gain."""

import numpy as np
import pandas as pd

from fedassay.analysis.results import Results
from fedassay.analysis.summary import is_plain, less_reference
from fedassay.figures.panels import INTERVALS, Layout, Metric, along_sweep, beside, draw_panels
from fedassay.figures.style import Drawn

SHARE = (0.0, 1.0)
ACCURACY = Metric("accuracy", "Test accuracy", limits=SHARE)
LOSS = Metric("loss", "Test loss", limits=(0, np.inf))
SITE_METRICS = {"accuracy": "accuracy", "balanced_accuracy": "balanced accuracy", "auroc": "AUROC"}
SITE_INTERVALS = (
    "Means over seeds. The 95% Student-t intervals cover both the seeds and the sampling of the "
    "site's test records. A site whose test records have one class has no AUROC, and a class with "
    "a single test record leaves no interval."
)


def headline(results: Results) -> Metric:
    return Metric(results.metric, f"Test {SITE_METRICS[results.metric]}", limits=SHARE)


def round_axis(rounds: pd.DataFrame) -> str:
    return "epoch" if "epoch" in rounds and rounds["epoch"].notna().all() else "round"


def accuracy(results: Results) -> Drawn:
    return _curves(results, headline(results))


def loss(results: Results) -> Drawn:
    return _curves(results, LOSS)


def _curves(results: Results, metric: Metric) -> Drawn:
    table = results.table("rounds")
    x = round_axis(table)
    layout = beside(table, results.varied, x, kind="curve", x_label=x.capitalize())
    caption = f"{metric.label} on the pooled test set after each {x}. {INTERVALS}"
    return Drawn(*draw_panels(table, [metric], layout), caption)


def final_accuracy(results: Results) -> Drawn:
    table, metric = results.table("runs"), headline(results)
    caption = f"{metric.label} on the pooled test set after the last round. {INTERVALS}"
    return Drawn(*draw_panels(table, [metric], along_sweep(table, results.varied)), caption)


def protection_cost(results: Results) -> Drawn:
    runs, metric = results.table("runs"), headline(results)
    protections = [k for k in results.varied if k.startswith(("privacy", "defence", "incentives"))]
    is_bare = [
        all(
            is_plain(cell, "mean") if section == "defence" else section not in cell["settings"]
            for section in {key.partition(".")[0] for key in protections}
        )
        for cell in results.study["cells"]
    ]
    bare = runs[[is_bare[cell] for cell in runs["cell"]]]
    others = [key for key in results.varied if key not in protections]
    table = less_reference(runs, bare, metric.column, others)
    table["difference"] *= 100
    caption = (
        f"{metric.label}, less that of the same federation and seed without the swept "
        "protections. Below zero a protection costs accuracy; above, it saves more from the attack "
        f"than it costs. {INTERVALS}"
    )
    change = Metric("difference", "Points over no protection", reference=0)
    return Drawn(*draw_panels(table, [change], along_sweep(table, results.varied)), caption)


def sites(results: Results) -> Drawn:
    metrics = [
        Metric(column, f"Site's test {label}", margin=f"{column}_margin", limits=SHARE)
        for column, label in SITE_METRICS.items()
    ]
    layout = Layout("client", "arm", results.varied, x_label="Site")
    caption = (
        "Each site's own test records, under a model trained by the site alone, by the federation, "
        f"or on the pooled data. {SITE_INTERVALS}"
    )
    return Drawn(*draw_panels(results.table("sites"), metrics, layout), caption)


def site_gains(results: Results) -> Drawn:
    table = results.table("sites")
    metrics = [
        Metric(
            f"{c}_gain", f"Gain in {label}", margin=f"{c}_gain_margin", reference=0, limits=(-1, 1)
        )
        for c, label in SITE_METRICS.items()
    ]
    layout = Layout("client", "arm", results.varied, x_label="Site")
    figure, summary = draw_panels(table[table["arm"] != "alone"], metrics, layout)
    signs = [summary["low"] > 0, summary["high"] < 0, summary["value"].isna()]
    summary["verdict"] = np.select(signs, ["gains", "loses", "undefined"], "inconclusive")
    caption = (
        "What each site gains over training alone, on the same test records and seeds. It "
        "gains where its whole interval lies above zero; the intervals are not corrected for "
        f"the number of sites. {SITE_INTERVALS}"
    )
    return Drawn(figure, summary, caption)
