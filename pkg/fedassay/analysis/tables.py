"""The tables that every study has. `docs/results.md` describes each column."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from fedassay.analysis.detection import attacking, detection
from fedassay.analysis.runs import Run
from fedassay.analysis.settlement import Settlement
from fedassay.analysis.sites import site_rows
from fedassay.record import Record

Rows = Callable[[Run], pd.DataFrame | None]
_COUNTERS = ("round", "epoch")


def stack(runs: Iterable[Run], rows_of: Rows) -> pd.DataFrame:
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
    record, clients = run.federated, run.federated["clients"]
    row: dict[str, Any] = {"seed": run.seed, **run.swept}
    row |= {name: values[-1] for name, values in _curves(run).items() if name not in _COUNTERS}
    row["client_mean_accuracy"] = pd.Series(clients["accuracy"]).mean()
    row |= {name: clients[name].max() for name in clients if name.startswith(("epsilon", "delta"))}
    row |= detection(run)
    if run.settings.incentives:
        row |= Settlement(run).totals()
    row |= {name: value.item() for name, value in record["run"].items()}
    return pd.DataFrame([row]).astype(dict.fromkeys(run.swept, object))


def round_rows(run: Run) -> pd.DataFrame:
    return pd.DataFrame(_curves(run))


def _curves(run: Run) -> dict[str, np.ndarray]:
    """All phases are tested equally often, though their rounds may differ in length."""
    columns = dict(run.federated["rounds"])
    for kind in sorted(run.phases.keys() - {"federated"}):
        own = run.phases[kind]["rounds"]
        columns |= {f"{kind}_{name}": own[name] for name in own if name not in _COUNTERS}
    return columns


def client_rows(run: Run) -> pd.DataFrame:
    decisions = run.federated["decisions"]
    table = pd.DataFrame(run.federated["clients"])
    for name in ("excluded", "nonfinite", "present"):
        table.insert(4, f"{name}_rounds", decisions[name].sum(0))
    if run.settings.incentives:
        ledger = Settlement(run).ledger
        table = table.join(ledger[["cost", "local_loss", "improvement", "reward"]])
        table["payout"] = ledger["prize"]
    return table


def decision_rows(run: Run) -> pd.DataFrame | None:
    if run.settings.defence.is_fedavg:
        return None
    decisions, clients = dict(run.federated["decisions"]), run.federated["clients"]
    rounds, members = np.nonzero(decisions.pop("present"))
    return pd.DataFrame(
        {
            "round": rounds + 1,
            **{name: clients[name][members] for name in ("client", "attacker", "free_rider")},
            "attacking": attacking(run)[rounds, members],
            **{name: values[rounds, members] for name, values in sorted(decisions.items())},
        }
    )


def hardware_rows(run: Run) -> pd.DataFrame:
    return pd.DataFrame(
        {"phase": kind} | {name: value.item() for name, value in record["machine"].items()}
        for kind, record in run.phases.items()
    )


def step_rows(run: Run) -> pd.DataFrame:
    parts = []
    for phase, record in _both_phases(run).items():
        steps, log = record["activity"]["steps"], record["activity"]["step_log"]
        clients, numbers = np.nonzero(np.arange(log.shape[1]) < steps[:, None])
        loss, accuracy = log[clients, numbers].T
        places = {
            "phase": phase,
            "client": record["clients"]["client"][clients],
            "step": numbers + 1,
        }
        parts.append(pd.DataFrame(places | {"loss": loss, "accuracy": accuracy}))
    return pd.concat(parts)


def timing_rows(run: Run) -> pd.DataFrame:
    return pd.concat(
        pd.DataFrame(
            {
                "phase": phase,
                "client": record["clients"]["client"],
                "steps": record["activity"]["steps"],
                "compute_seconds": record["activity"]["seconds"][:, 0],
                "communication_seconds": record["activity"]["seconds"][:, 1] * (phase != "local"),
            }
        )
        for phase, record in _both_phases(run).items()
    )


def _both_phases(run: Run) -> dict[str, Record]:
    return {"local": run.phases["alone"], "federated": run.federated}


def _under_fact(rows_of: Rows) -> Rows:
    return lambda run: rows_of(run) if run.settings.incentives else None


ROWS: dict[str, Rows] = {
    "runs": run_rows,
    "rounds": round_rows,
    "clients": client_rows,
    "hardware": hardware_rows,
    "decisions": decision_rows,
    "sites": site_rows,
    "ledger": _under_fact(lambda run: Settlement(run).ledger),
    "strategies": _under_fact(lambda run: Settlement(run).strategies()),
    "steps": _under_fact(step_rows),
    "timing": _under_fact(timing_rows),
}
