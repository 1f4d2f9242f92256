"""`fedassay release`: one run's model, written to a folder of its own."""

import math
import shutil
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors.torch import load_file, save_file

from fedassay.analysis.results import Results
from fedassay.errors import FedassayError, listed, suggest
from fedassay.files import atomic, file_digest, write_json, write_text
from fedassay.models.card import Card
from fedassay.privacy.accounting import statistics_multiplier
from fedassay.privacy.composition import composed_epsilon
from fedassay.privacy.secret import keyed
from fedassay.release.ledger import Entry, record
from fedassay.release.statement import statement
from fedassay.study.settings import Settings

RELEASE_FORMAT = 1
WEIGHTS, DESCRIPTION, CODE, STATEMENT = "model.safetensors", "model.json", "code", "PRIVACY.txt"


def release(results: Results, run: str, destination: Path, unprotected: bool = False) -> str:
    """Write the folder, and return its privacy statement. A model of the user's own data that has
    no guarantee is refused, unless it is asked for as `unprotected`."""
    settings, weights = _find(results, run)
    if destination.exists() and not (destination.is_dir() and not any(destination.iterdir())):
        raise FedassayError(f"{destination} is in use. Name a new or empty folder.")
    card = Card.of_weights(weights)
    if card is None:
        raise FedassayError(
            f"{results.folder} is from a release of fedassay whose ε did not cover how your data "
            "were prepared, and which kept no encoding. Run the study again."
        )
    row = results.table("runs").set_index("run").loc[run]
    if card.identity != row["identity"]:
        raise FedassayError(
            f"{weights} is not of the run that runs.csv describes. Run the study again."
        )
    reason = _lack_of_guarantee(settings, row)
    if reason and not (unprotected or settings.data.is_public):
        private = [r["run"] for r in results.study["runs"] if "privacy" in _settings(results, r)]
        other = f"Choose a private run, such as {listed(private, 3)}" if private else "Add privacy"
        raise FedassayError(
            f"run {run} has no privacy guarantee: {reason}. {other}; or pass --unprotected to "
            "release it all the same."
        )
    origins = card.origins if settings.data.independent else list(map(keyed, card.origins))
    guarantee: dict[str, Any] = {"epsilon": None, "reason": reason}
    with atomic(destination.absolute()) as scratch:
        scratch.mkdir()
        _write_model(scratch, weights, card)
        whose = file_digest(scratch / WEIGHTS), keyed("ledger")[:16], origins
        if reason and not settings.data.is_public:
            record(Entry(*whose, None, []))
        elif not reason and settings.privacy:
            clients = results.table("clients").query("run == @run")
            is_replaced = settings.privacy.level == "silo" and settings.privacy.observer != "model"
            entry = Entry(*whose, row["privacy_unit"], _mechanisms(clients), is_replaced)
            guarantee = _guarantee(row, *record(entry)) | {"is_replaced": is_replaced}
        described = {"format": RELEASE_FORMAT, "privacy": guarantee, "model": card.model}
        described |= {"seed": card.seed, "witness": card.witness}
        write_json(scratch / DESCRIPTION, described | card.inputs)
        write_text(scratch / STATEMENT, statement(guarantee))
        shutil.copymode(scratch / STATEMENT, scratch / WEIGHTS)
    return statement(guarantee)


def _settings(results: Results, run: dict[str, Any]) -> dict[str, Any]:
    return results.study["cells"][run["cell"]]["settings"]


def _find(results: Results, name: str) -> tuple[Settings, Path]:
    if not (results.folder / "study.json").is_file():
        raise FedassayError(f"{results.folder} has no study.json. Name a folder results/<study>.")
    runs = {run["run"]: run for run in results.study["runs"]}
    if name not in runs:
        raise FedassayError(f"{results.folder} has no run '{name}'. {suggest(name, runs)}")
    weights = results.weights(name)
    if not weights.is_file():
        raise FedassayError(f"{weights} is missing. Run the study to its end.")
    return Settings.model_validate(_settings(results, runs[name])), weights


def _lack_of_guarantee(settings: Settings, row: pd.Series) -> str | None:
    if not settings.privacy:
        return "it was trained without noise"
    if settings.data.is_public:
        return "its data are published, and anyone can repeat its noise"
    if settings.attack and settings.attack.clients:
        return "some of its clients were attackers, whose records no ε covers"
    if str(row.get("audit_exceeds_claim")) == "True":
        return "its audit found more leakage than ε allows"
    return None


def _mechanisms(clients: pd.DataFrame) -> list[dict[str, Any]]:
    delta = float(clients["delta"].iloc[0])
    if clients.get("epsilon_region", pd.Series()).notna().any():
        # The model is made from regional sums, which amount to one Gaussian release.
        multiplier = statistics_multiplier(float(clients["epsilon_region"].max()), delta, 1)
        return [{"multiplier": multiplier, "rate": 1, "steps": 1, "delta": delta}]
    names = {
        "noise_multiplier": "multiplier",
        "sample_rate": "rate",
        "statistics_multiplier": "statistics",
    }
    table = clients[[*names, "steps", "delta", "sensitivity"]].rename(columns=names)
    rows = table.astype({"steps": int}).drop_duplicates().to_dict("records")
    return [{key: value for key, value in row.items() if pd.notna(value)} for row in rows]


def _guarantee(row: pd.Series, entries: list[Entry], unmatched: int) -> dict[str, Any]:
    own = (
        row[["epsilon_region", "epsilon"]].dropna().iloc[0]
        if "epsilon_region" in row
        else row["epsilon"]
    )
    units, composed = {entry.unit for entry in entries}, own
    if None in units:
        composed = math.inf
    elif entries[1:]:
        is_mixed = len({(entry.unit, entry.is_replaced) for entry in entries}) > 1
        composed = composed_epsilon([entry.sites(is_mixed) for entry in entries], row["delta"])
    return {
        "epsilon": _rounded_up(own),
        "delta": float(row["delta"]),
        "unit": row["privacy_unit"],
        "releases": len(entries),
        "unmatched_releases": unmatched,
        "composed_epsilon": _rounded_up(composed) if math.isfinite(composed) else None,
        "composed_unit": row["privacy_unit"] if len(units) == 1 else "row",
    }


def _rounded_up(epsilon: float) -> float:
    return math.ceil(epsilon * 100) / 100


def _write_model(folder: Path, weights: Path, card: Card) -> None:
    save_file(load_file(weights), folder / WEIGHTS)
    for name, text in card.code.items():
        write_text(folder / CODE / name, text)
