"""Fulcrum, which shares a noise budget out by how exposed each client is."""

from typing import Any

from fedassay.declare import Figure, Metric, Table

ALLOCATION = "privacy.allocation"


def _is_scored(settings: Any) -> bool:
    return bool(settings.privacy and settings.privacy.is_scored)


def _in_study(study: Any) -> bool:
    return study.has(lambda s: s.privacy and s.privacy.allocation == "fulcrum")


def _has_twins(study: Any) -> bool:
    return ALLOCATION in study.varied and "uniform" in study.swept[ALLOCATION]


_SCORE: Any = {"applies": _is_scored, "needs": "a budget and a leverage"}

DECLARES = (
    Metric("k_star", "", "K* (a score, no guarantee)", "lower", summarised=True, **_SCORE),
    Metric("k_gap", "", "Gap in K*", **_SCORE),
    Table("equivalence", ".comparisons:equivalence", applies=_has_twins),
    Table(
        "pareto",
        ".comparisons:pareto",
        applies=lambda s: _has_twins(s) and _in_study(s) and "privacy.budget" in s.varied,
    ),
    Figure(
        "score",
        ".figures:score",
        "Fulcrum's score and ε",
        ("allocation",),
        lambda study: study.varied and study.has(_is_scored),
        shows=("k_star", "k_gap"),
    ),
    Figure(
        "gap",
        ".figures:gap",
        "The gap in Fulcrum's score",
        ("allocation",),
        lambda study: _in_study(study) and len({*study.varied} - {ALLOCATION}) > 1,
    ),
    Figure(
        "allocation_effect",
        ".figures:allocation_effect",
        "Accuracy against uniform noise",
        applies=_has_twins,
        shows=("client_mean_accuracy",),
    ),
)
