"""Each setting's results over its seeds."""

import pandas as pd

from fedassay.analysis.results import Results
from fedassay.analysis.statistics import summarise

MEANS = (
    *("accuracy", "balanced_accuracy", "loss", "attack_success"),
    *("precision", "recall", "honest_excluded", "loss_ratio", "selected_loss_ratio"),
)


def summary_table(results: Results) -> pd.DataFrame:
    runs = results.table("runs")
    tables = [
        summarise(runs, name, ["cell", *results.varied]).assign(metric=name)
        for name in MEANS
        if name in runs
    ]
    table = pd.concat(tables).sort_values("cell", kind="stable").dropna(subset="value")
    return table[[*results.varied, "metric", "value", "low", "high", "seeds"]]


def severity_table(results: Results) -> pd.DataFrame:
    """The study's metric, with its paired difference from the oracle and from FedAvg."""
    runs, metric = results.table("runs"), results.metric
    by = ["cell", *results.varied]
    table = summarise(runs, metric, by).rename(columns={"value": metric})
    others = [key for key in results.varied if not key.startswith("defence")]
    for name, column in (("oracle", "oracle"), ("mean", "fedavg")):
        is_reference = [is_plain(cell, name) for cell in results.study["cells"]]
        reference = runs[[is_reference[cell] for cell in runs["cell"]]]
        if len(reference):
            paired = summarise(less_reference(runs, reference, metric, others), "difference", by)
            table[[f"over_{column}{end}" for end in ("", "_low", "_high")]] = paired[
                ["value", "low", "high"]
            ]
    return table.drop(columns="cell")


def is_plain(cell: dict, rule: str) -> bool:
    """Whether a setting's defence is this rule, with no step before it."""
    return cell["settings"]["defence"]["name"] == rule and not cell["settings"]["defence"]["steps"]


def less_reference(
    runs: pd.DataFrame, reference: pd.DataFrame, metric: str, alike_in: list[str]
) -> pd.DataFrame:
    """`runs`, with each one's `difference` from the reference run on its seed."""
    keys = ["seed", *alike_in]
    twins = reference.groupby(keys, sort=False)[metric].mean().rename("reference")
    paired = runs.join(twins, on=keys)
    return paired.assign(difference=paired[metric] - paired["reference"])
