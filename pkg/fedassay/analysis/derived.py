"""The tables that are computed from other tables."""

from collections.abc import Callable

import pandas as pd

from fedassay.analysis.comparisons import equivalence_table, pareto_table
from fedassay.analysis.results import Results
from fedassay.analysis.summary import severity_table, summary_table
from fedassay.analysis.verdicts import verdict_table
from fedassay.inference.metrics import attack_metrics


def inference_table(results: Results) -> pd.DataFrame:
    rows = [
        {"run": run, "channel": channel}
        | attack_metrics(clients["share"].to_numpy(), clients["guess"].to_numpy())
        | {"protocol": clients["protocol"].iloc[0]}
        for (run, channel), clients in results.table("guesses").groupby(
            ["run", "channel"], sort=False
        )
    ]
    return pd.DataFrame(rows)


DERIVED: dict[str, Callable[[Results], pd.DataFrame]] = {
    "inference": inference_table,
    "summary": summary_table,
    "severity": severity_table,
    "verdicts": verdict_table,
    "equivalence": lambda results: equivalence_table(results.table("runs"), results.varied),
    "pareto": lambda results: pareto_table(results.table("runs"), results.varied),
}
