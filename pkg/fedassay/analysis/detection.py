"""How well a run's server told attackers and free riders from honest clients."""

import numpy as np

from fedassay.analysis.ranking import auroc
from fedassay.analysis.runs import Run


def attacking(run: Run) -> np.ndarray:
    """`[rounds, clients]`: who attacks when."""
    attack, rounds = run.settings.attack, len(run.federated["decisions"]["present"])
    is_active = [
        bool(attack and attack.keywords.get("fraction") != 0 and attack.is_active(round + 1))
        for round in range(rounds)
    ]
    return np.outer(is_active, run.federated["clients"]["attacker"])


def detection(run: Run) -> dict[str, float]:
    """Over all rounds and clients present. A free rider counts neither for nor against."""
    decisions, clients, found = run.federated["decisions"], run.federated["clients"], {}
    hostile, riders = attacking(run), clients["free_rider"]
    honest = ~(riders | hostile.any(0))
    if not run.settings.defence.is_fedavg:
        present = decisions["present"]
        left_out = decisions["excluded"] | decisions["nonfinite"]
        found = {
            "precision": _share(hostile, left_out & (hostile | honest)),
            "recall": _share(left_out, present & hostile),
            "honest_excluded": _share(left_out, present & honest),
        }
    if run.settings.free_riders and run.settings.watches_riders:
        evidence = clients[f"evidence_against_{run.settings.free_riders.name}"]
        found["rider_auroc"] = auroc(evidence[honest], evidence[riders])
    return found


def _share(hits: np.ndarray, among: np.ndarray) -> float:
    return float(hits[among].mean()) if among.any() else np.nan
