"""The tables that every study has. `docs/results.md` describes each column."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from fedassay.analysis.runs import Run
from fedassay.analysis.settlement import settle


def stack(runs: Iterable[Run], rows_of: Callable[[Run], pd.DataFrame | None]) -> pd.DataFrame:
    """Each run's rows under one another, with `run` as the first column."""
    parts = {run.name: rows for run in runs if (rows := rows_of(run)) is not None}
    table = pd.concat(parts, names=["run"]).droplevel(1).reset_index()
    # A column that some runs lack would otherwise turn from whole numbers into floats.
    whole = {name for rows in parts.values() for name in rows.select_dtypes("integer")}
    return table.astype(
        {n: "Int64" for n in whole if table[n].isna().any() and _is_whole(table[n])}
    )


def _is_whole(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column) and bool((column.dropna() % 1 == 0).all())


def run_rows(run: Run) -> pd.DataFrame:
    record, clients = run.federated, client_rows(run)
    row: dict[str, Any] = {"seed": run.seed, **run.swept}
    row |= {name: values[-1] for name, values in record["rounds"].items()}
    row["client_mean_accuracy"] = clients["accuracy"].mean()
    row |= {name: clients[name].max() for name in clients if name.startswith(("epsilon", "delta"))}
    for kind in sorted(run.phases.keys() - {"federated"}):
        row |= {f"{kind}_{name}": v[-1] for name, v in run.phases[kind]["rounds"].items()}
    if run.settings.incentives:
        row["fact_loss"] = clients["fact_loss"].mean()
        row["surplus"] = (clients["improvement"] - clients["payout"]).sum()
    row |= {name: value.item() for name, value in record["run"].items()}
    return pd.DataFrame([row]).astype(dict.fromkeys(run.swept, object))


def round_rows(run: Run) -> pd.DataFrame:
    columns = dict(run.federated["rounds"])
    for kind in sorted(run.phases.keys() - {"federated"}):
        columns |= {f"{kind}_{name}": v for name, v in run.phases[kind]["rounds"].items()}
    table = pd.DataFrame(columns).rename_axis("round").reset_index()
    return table.dropna(subset="accuracy")


def client_rows(run: Run) -> pd.DataFrame:
    decisions = run.federated["decisions"]
    table = pd.DataFrame(run.federated["clients"])
    for name in ("excluded", "nonfinite", "present"):
        table.insert(4, f"{name}_rounds", decisions[name].sum(0))
    return table.assign(**settle(run)) if run.settings.incentives else table


def decision_rows(run: Run) -> pd.DataFrame:
    decisions, clients = dict(run.federated["decisions"]), run.federated["clients"]
    rounds, members = np.nonzero(decisions.pop("present"))
    return pd.DataFrame(
        {
            "round": rounds + 1,
            "client": clients["client"][members],
            "attacker": clients["attacker"][members],
            **{name: values[rounds, members] for name, values in sorted(decisions.items())},
        }
    )
