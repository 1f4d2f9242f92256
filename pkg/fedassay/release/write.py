"""`fedassay release`: one run's model, written to a folder of its own."""

import math
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
from safetensors.torch import load_file, save_file

from fedassay.analysis.results import Results
from fedassay.engine.input_filter import PREFIX
from fedassay.errors import FedassayError, listed, suggest
from fedassay.files import atomic, file_digest, write_json, write_text
from fedassay.models.card import Card
from fedassay.privacy.accounting import epsilon_of
from fedassay.privacy.composition import composed_losses
from fedassay.privacy.secret import keyed
from fedassay.privacy.tradeoff import (
    ACCUSED,
    TradeOff,
    is_for_a_silos_absence,
    most_found,
    stored_mechanism,
)
from fedassay.release.ledger import Entry, record
from fedassay.release.statement import statement
from fedassay.study.settings import Settings

RELEASE_FORMAT = 2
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
            guarantee = _guarantee(row, clients, *record(entry)) | {"is_replaced": is_replaced}
        described = {"format": RELEASE_FORMAT, "privacy": guarantee, "model": card.model}
        described |= {"seed": card.seed, "witness": card.witness}
        write_json(scratch / DESCRIPTION, described | card.inputs)
        has_filter = any(name.startswith(PREFIX) for name in load_file(weights))
        write_text(scratch / STATEMENT, text := statement(guarantee, has_filter))
        shutil.copymode(scratch / STATEMENT, scratch / WEIGHTS)
    return text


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
    if settings.attack and settings.attack.count:
        return "some of its clients were attackers, whose records no ε covers"
    if str(row.get("audit_exceeds_claim")) == "True":
        return "its audit found more leakage than ε allows"
    return None


def _mechanisms(clients: pd.DataFrame) -> list[dict[str, Any]]:
    sites = (stored_mechanism(row, of_model=True) for row in clients.to_dict("records"))
    return [
        {"multiplier": multiplier} | {k: v for k, v in asdict(mechanism).items() if v < math.inf}
        for multiplier, mechanism in dict.fromkeys(filter(None, sites))
    ]


def _guarantee(
    row: pd.Series, clients: pd.DataFrame, entries: list[Entry], unmatched: int
) -> dict[str, Any]:
    own = row.filter(["epsilon_region", "epsilon"]).dropna().iloc[0]
    found = most_found(clients, of_model=True).max()
    units, composed, composed_found = {entry.unit for entry in entries}, own, found
    if entries[1:]:
        is_mixed = len({(entry.unit, entry.is_replaced) for entry in entries}) > 1
        losses = None if None in units else composed_losses([e.sites(is_mixed) for e in entries])
        composed = epsilon_of(losses, row["delta"]) if losses else math.inf
        curve = TradeOff.of_losses(losses) if losses else TradeOff.gaussian(math.inf)
        is_twice = not is_mixed and is_for_a_silos_absence(clients.iloc[0])
        composed_found = float((curve.twice() if is_twice else curve).tpr(ACCUSED))
    return {
        "epsilon": _rounded_up(own),
        "delta": float(row["delta"]),
        "unit": row["privacy_unit"],
        "bound_tpr_at_1pct": _rounded_up(found, 4),
        "releases": len(entries),
        "unmatched_releases": unmatched,
        "composed_epsilon": _rounded_up(composed) if math.isfinite(composed) else None,
        "composed_unit": row["privacy_unit"] if len(units) == 1 else "row",
        "composed_bound_tpr_at_1pct": _rounded_up(composed_found, 4),
    }


def _rounded_up(value: float, digits: int = 2) -> float:
    return math.ceil(value * 10**digits) / 10**digits


def _write_model(folder: Path, weights: Path, card: Card) -> None:
    save_file(load_file(weights), folder / WEIGHTS)
    for name, text in card.code.items():
        write_text(folder / CODE / name, text)
