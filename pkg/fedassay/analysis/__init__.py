"""The tables and metrics that belong to no one method."""

import math
from typing import Any

from fedassay.declare import Condition, Flag, Metric, Table, always

SHARE: Any = {"limits": (0, 1), "in_points": True}
_LOWER: Any = {"better": "lower", "limits": (0, math.inf)}
_DEFENDED: Any = {"applies": lambda s: not s.defence.is_fedavg, "needs": "a defence"}


def _of_runs(name: str, code: str, applies: Condition = always, needs: str = "records") -> Table:
    return Table(name, code, tables=(), applies=applies, needs=needs)


DECLARES = (
    _of_runs("runs", ".tables:run_rows"),
    _of_runs("rounds", ".tables:round_rows"),
    _of_runs("clients", ".tables:client_rows"),
    _of_runs("hardware", ".tables:hardware_rows"),
    _of_runs("decisions", ".tables:decision_rows", lambda study: study.has(_DEFENDED["applies"])),
    _of_runs("sites", ".sites:site_rows", lambda study: study.uses("baselines")),
    _of_runs("allocation", ".allocation:allocation_rows", lambda s: s.uses("privacy"), "data"),
    Table("summary", ".summary:summary_table"),
    Table("severity", ".summary:severity_table", applies=lambda s: s.uses("attack") and s.varied),
    Table("verdicts", ".verdicts:verdict_table", applies=lambda study: study.claims),
    Metric("accuracy", "", "Accuracy", summarised=True, **SHARE),
    Metric("balanced_accuracy", "", "Balanced accuracy", summarised=True, **SHARE),
    Metric("client_mean_accuracy", "", "Mean accuracy over sites", **SHARE),
    Metric("loss", "", "Loss", summarised=True, **_LOWER),
    Metric(
        "attack_success",
        "",
        "Attack's success",
        "lower",
        applies=lambda settings: settings.attack and settings.attack.is_targeted,
        needs="a targeted attack",
        summarised=True,
        **SHARE,
    ),
    Metric("precision", "", "Precision of exclusions", summarised=True, **_DEFENDED, **SHARE),
    Metric("recall", "", "Recall of exclusions", summarised=True, **_DEFENDED, **SHARE),
    Metric(
        "honest_excluded", "", "Honest excluded", "lower", summarised=True, **_DEFENDED, **SHARE
    ),
    Metric(
        "rider_auroc",
        "",
        "AUROC against free riders",
        limits=(0, 1),
        applies=lambda settings: settings.watches_riders,
        needs="riders who send noise or replay",
    ),
    Metric("epsilon", "", "ε", worst=True, summarised=True, **_LOWER),
    Metric("epsilon_rdp", "", "ε by Rényi accounting", worst=True, **_LOWER),
    Metric("epsilon_region", "", "ε against regional sums", worst=True, summarised=True, **_LOWER),
    Metric(
        "audit_epsilon",
        "",
        "Audit's lower bound on ε",
        applies=lambda settings: settings.privacy and settings.privacy.audit,
        needs="privacy.audit",
        leak=True,
        summarised=True,
        **_LOWER,
    ),
    Metric(
        "saving",
        "",
        "Noise variance saved",
        applies=lambda settings: settings.privacy and not settings.privacy.noise_multiplier,
        needs="allocated noise",
        in_points=True,
    ),
    Flag("diverged", "", "In some runs the attack ruined the model, so that no update was finite."),
    Flag(
        "audit_exceeds_claim",
        label="The audit found more leakage than ε allows. Do not rely on these runs.",
    ),
)
