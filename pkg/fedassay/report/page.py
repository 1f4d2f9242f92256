"""One self-contained page with a study's results."""

import base64
import io
from pathlib import Path

import pandas as pd
from ruamel.yaml import YAML

from fedassay.analysis.results import Results
from fedassay.analysis.statistics import summarise
from fedassay.report.html import interval, verdicts, write_page

MEANS = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "loss": "Loss",
    "attack_success": "Attack's success",
    "honest_excluded": "Honest excluded",
    "loss_ratio": "Local ÷ FACT loss",
}
WORST = {
    "epsilon": "Worst ε",
    "epsilon_region": "Worst ε against regional sums",
    "delta": "δ",
    "audit_epsilon": "Audit's lower bound on ε",
    "k_star": "K* (a score, no guarantee)",
    "shortfall": "Share of demanded data missing",
}
FLAGS = {
    "diverged": "In some runs the attack ruined the model, so that no update was finite.",
    "deficit": "In some runs the server pays out more than it takes in fees.",
    "negative_prize": "In some runs a prize is negative, since agents lose by joining.",
    "shortfall": "FACT demanded more data than exist, so shards were shrunk.",
    "audit_exceeds_claim": "The audit found more leakage than ε allows. Do not rely on these runs.",
}
MOST_SITE_ROWS = 2000


def write_report(results: Results, path: Path) -> None:
    cells, runs = results.study["cells"], results.table("runs")
    warnings = [warning for cell in cells for warning in cell["warnings"]]
    warnings += [text for flag, text in FLAGS.items() if flag in runs and runs[flag].dropna().any()]
    hardware = results.table("hardware").groupby(["device", "ranks", "threads"])["seconds"]
    sites = _sites(results)
    write_page(
        "report.html",
        path,
        study=results.study,
        verdicts=verdicts(results),
        warnings=dict.fromkeys(warnings),
        summary=_summary(results, runs),
        data={cell["data"]["sha256"]: cell["data"] for cell in cells},
        sections={section for cell in cells for section in cell["settings"]},
        figures=[
            {
                "name": name,
                "png": base64.b64encode((path.parent / f"{name}.png").read_bytes()).decode(),
                "caption": (path.parent / f"{name}.txt").read_text("utf-8"),
            }
            for name in results.study["figures"]
            if (path.parent / f"{name}.png").exists()
        ],
        sites=[
            (_label(cells[cell]), rows.drop(columns="cell").dropna(axis="columns", how="all"))
            for cell, rows in sites.head(MOST_SITE_ROWS).groupby("cell")
        ],
        are_sites_cut=len(sites) > MOST_SITE_ROWS,
        settings=[(_label(cell), _as_yaml(cell["settings"])) for cell in cells],
        hardware=hardware.agg(trainings="count", seconds="sum").reset_index(),
    )


def _summary(results: Results, runs: pd.DataFrame) -> pd.DataFrame:
    cells = runs.groupby("cell")
    summary = cells[results.varied].first()
    for column in (column for column in MEANS if column in runs):
        rows = summarise(runs, column, ["cell"]).itertuples()
        summary[MEANS[column]] = [interval(row.value, row.low, row.high) for row in rows]
    for column in (column for column in WORST if column in runs):
        summary[WORST[column]] = cells[column].max()
    return summary


def _sites(results: Results) -> pd.DataFrame:
    clients, keys = results.table("clients"), ["cell", "client"]
    clients["excluded"] = clients["excluded_rounds"] / clients["present_rounds"]
    wanted = {
        "Records": ("train_size", "mean"),
        "Seeds as attacker": ("attacker", "sum"),
        "Free rider": ("free_rider", "max"),
        "Accuracy on own records": ("accuracy", "mean"),
        "Gain in test loss": ("improvement", "mean"),
        "Worst ε": ("epsilon", "max"),
        "Share of rounds excluded": ("excluded", "mean"),
        "Payout": ("payout", "mean"),
    }
    sites = clients.groupby(keys, sort=False).agg(
        **{label: how for label, how in wanted.items() if how[0] in clients}
    )
    sites["Free rider"] = sites["Free rider"].map({True: "yes", False: "no"})
    gains = results.table("sites") if "sites" in results.study["tables"] else pd.DataFrame()
    if "accuracy_gain" in gains:
        gains = summarise(
            gains[gains["arm"] == "federated"], "accuracy_gain", keys, "accuracy_gain_margin"
        )
        words = [interval(row.value, row.low, row.high) for row in gains.itertuples()]
        sites["Gain in accuracy"] = pd.Series(words, pd.MultiIndex.from_frame(gains[keys]))
    return sites.reset_index().rename(columns={"client": "Site"})


def _label(cell: dict) -> str:
    return "; ".join(f"{key} = {value}" for key, value in cell["swept"].items()) or "The study"


def _as_yaml(settings: dict) -> str:
    text, yaml = io.StringIO(), YAML(typ="safe", pure=True)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.dump(settings, text)
    return text.getvalue()
