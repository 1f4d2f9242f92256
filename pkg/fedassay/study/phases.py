"""The trainings behind a run: the federation, its baselines, and TADI's shadows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fedassay.files import digest
from fedassay.study.sections.training import Training
from fedassay.study.settings import Settings
from fedassay.study.sweep import expand

_SHARDS = ("data", "clients", "server", "incentives", "free_riders")


@dataclass(frozen=True)
class Phase:
    """One pass through the round loop. It holds only the settings that can change its outcome,
    so runs that differ elsewhere share it."""

    kind: str
    """`federated`, `alone` (each client by itself), `pooled` or `shadow`."""
    resolved: dict[str, Any]
    seed: int
    observed: bool = False
    keeps_predictions: bool = False

    @cached_property
    def settings(self) -> Settings:
        return Settings.model_validate(self.resolved)

    def document(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def key(self) -> str:
        return digest(self.document())[:16]


def run_phases(settings: Settings, seed: int) -> dict[str, Phase]:
    resolved = settings.resolved()
    compared = bool(settings.baselines)
    phases = {
        "federated": Phase(
            "federated", _trained(resolved), seed, bool(settings.inference), compared
        )
    }
    # Baselines never leave their owner, so they train on clean labels and without noise.
    own = {key: resolved[key] for key in (*_SHARDS, "model") if key in resolved}
    if settings.clients.partition == "regional":
        own["topology"] = resolved["topology"] | {"mixing": "server"}
    if settings.free_riders and (
        settings.free_riders.name != "less_data" or not settings.free_riders.clients
    ):
        del own["free_riders"]
    for kind in sorted({*settings.baselines, *(["alone"] if settings.incentives else [])}):
        local = settings.incentives and kind == "alone" and settings.incentives.local_training
        own["training"] = _unbroken(local or settings.training)
        phases[kind] = Phase(kind, dict(own), seed, keeps_predictions=compared)
    return phases


def _unbroken(training: Training) -> dict[str, Any]:
    """Training that no averaging interrupts, and in which everyone runs epochs of their own."""
    resolved = training.resolved() | {"optimizer_state": "keep", "rounds": training.length}
    dropped = ("clients_per_round", "epochs", *["local_steps"] * bool(training.epochs))
    return {key: value for key, value in resolved.items() if key not in dropped}


def shadow_phases(settings: Settings) -> list[Phase]:
    """The attacker's rehearsals. Matched ones have negative seeds, so never a target's."""
    assert settings.inference
    trained, inference = _trained(settings.resolved()), settings.inference
    if inference.protocol == "matched":
        return [Phase("shadow", trained, -1 - n, True) for n in range(inference.shadow_runs)]
    # As published, shadows are ordinary runs on the targets' own records.
    cells = [
        _trained(Settings.model_validate(document).resolved())
        for _, document in expand(trained, inference.shadow_sweep)
    ]
    seeds = inference.shadow_seeds or []
    return [Phase("federated", cell, seed, True) for cell in cells for seed in seeds]


def _trained(resolved: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in resolved.items() if key not in ("inference", "baselines")}
