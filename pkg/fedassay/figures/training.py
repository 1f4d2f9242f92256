"""How the federation learns, whom its defence excludes, and which sites gain."""

import numpy as np

from fedassay.analysis.results import Results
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


def accuracy(results: Results) -> Drawn:
    return _curves(results, ACCURACY, "Accuracy")


def loss(results: Results) -> Drawn:
    return _curves(results, LOSS, "Cross-entropy")


def _curves(results: Results, metric: Metric, name: str) -> Drawn:
    table = results.table("rounds")
    layout = beside(table, results.varied, "round", kind="curve", x_label="Round")
    caption = f"{name} on the pooled test set after each round. {INTERVALS}"
    return Drawn(*draw_panels(table, [metric], layout), caption)


def final_accuracy(results: Results) -> Drawn:
    table = results.table("runs")
    caption = f"Accuracy on the pooled test set after the last round. {INTERVALS}"
    return Drawn(*draw_panels(table, [ACCURACY], along_sweep(table, results.varied)), caption)


def exclusions(results: Results) -> Drawn:
    table = results.table("decisions")
    excluded = (table["excluded"] | table["nonfinite"]).astype(float)
    table["attackers"] = excluded.where(table["attacker"])
    table["honest"] = excluded.where(~table["attacker"])
    metrics = [
        Metric(column, f"Share of {who} excluded", limits=SHARE)
        for column, who in (("attackers", "attackers"), ("honest", "honest clients"))
        if table[column].notna().any()
    ]
    layout = beside(table, results.varied, "round", kind="curve", x_label="Round")
    caption = (
        "Who is left out of each round's average. A perfect defence excludes every attacker and "
        f"no honest client. {INTERVALS}"
    )
    return Drawn(*draw_panels(table, metrics, layout), caption)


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
    signs = [summary["low"] > 0, summary["high"] < 0]
    summary["verdict"] = np.select(signs, ["gains", "loses"], "inconclusive")
    caption = (
        "What each site gains over training alone, on the same test records and seeds. It "
        "gains where its whole interval lies above zero; the intervals are not corrected for "
        f"the number of sites. {SITE_INTERVALS}"
    )
    return Drawn(figure, summary, caption)
