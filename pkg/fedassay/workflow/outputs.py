"""Which tables and figures a study has, and what each is made from."""

from dataclasses import dataclass

from fedassay.study.claims import ATTACK_METRICS
from fedassay.study.settings import Settings
from fedassay.study.study import Study

ALLOCATION = "privacy.allocation"
PROTECTIONS = ("privacy", "defence", "incentives")
SCORING = ("pid", "probe", "krum", "multi_krum", "fltrust")


@dataclass(frozen=True)
class Output:
    applies: bool
    tables: tuple[str, ...] = ()
    """The tables that it is made from."""


def outputs(study: Study) -> tuple[dict[str, Output], dict[str, Output]]:
    """Every table and every figure, in the report's order, whether or not it applies."""
    cells = [cell.settings for cell in study.cells]
    values = {key: {cell.swept[key] for cell in study.cells} for key in study.cells[0].swept}
    varied = {key for key in values if len(values[key]) > 1}
    sections = {key.partition(".")[0] for key in varied}
    private = [cell.privacy for cell in cells if cell.privacy]
    scored = [cell for cell in cells if cell.privacy and cell.privacy.is_scored]
    has_fulcrum = any(privacy.allocation == "fulcrum" for privacy in private)
    has_twins = ALLOCATION in varied and "uniform" in values[ALLOCATION]
    defended = [cell for cell in cells if not cell.defence.is_fedavg]
    compared, attacked, settled = map(study.uses, ("baselines", "inference", "incentives"))
    several = attacked and any(len(swept) > 2 for swept in values.values())
    riders = [cell for cell in cells if cell.free_riders and cell.free_riders.clients]
    claimed = ["inference"] * any(claim.metric in ATTACK_METRICS for claim in study.claims)
    tables = {
        "runs": Output(True),
        "rounds": Output(True),
        "clients": Output(True),
        "hardware": Output(True),
        "decisions": Output(bool(defended)),
        "sites": Output(compared),
        "ledger": Output(settled),
        "strategies": Output(settled),
        "steps": Output(settled),
        "timing": Output(settled),
        "allocation": Output(bool(private)),
        "guesses": Output(attacked),
        "inference": Output(attacked, ("guesses",)),
        "summary": Output(True, ("runs",)),
        "severity": Output(study.uses("attack") and bool(varied), ("runs",)),
        "equivalence": Output(has_twins, ("runs",)),
        "pareto": Output(has_twins and has_fulcrum and "privacy.budget" in varied, ("runs",)),
        "verdicts": Output(bool(study.claims), ("runs", *claimed)),
    }
    figures = {
        "final_accuracy": Output(bool(varied), ("runs",)),
        "protection_cost": Output(
            len(sections & set(PROTECTIONS)) > 1 and any(_is_bare(c, sections) for c in cells),
            ("runs",),
        ),
        "matrix": Output(
            "defence" in sections and bool(varied & {"attack", "attack.name"}), ("runs",)
        ),
        "exclusion_by_noise": Output(
            any(cell.privacy for cell in defended), ("clients", "decisions")
        ),
        "rider_detection": Output(any(cell.watches_riders for cell in cells), ("runs",)),
        "honest_gain": Output(settled and bool(sections & {"attack", "privacy"}), ("runs",)),
        "attack_success": Output(any(c.attack and c.attack.is_targeted for c in cells), ("runs",)),
        "site_gains": Output(any("alone" in cell.baselines for cell in cells), ("sites",)),
        "sites": Output(compared, ("sites",)),
        "incentives": Output(settled, ("runs",)),
        "free_riders": Output(any(cell.incentives for cell in riders), ("ledger",)),
        "strategies": Output(settled, ("strategies",)),
        "misreports": Output(settled, ("strategies",)),
        "truthfulness": Output(settled, ("ledger",)),
        "best_response": Output(settled),
        "penalty": Output(settled, ("ledger",)),
        "settlement": Output(settled, ("ledger",)),
        "local_and_federated": Output(settled, ("rounds",)),
        "training_steps": Output(settled, ("steps",)),
        "detection": Output(bool(defended and varied), ("runs",)),
        "exclusions": Output(bool(defended), ("decisions",)),
        "exclusion_map": Output(bool(defended), ("decisions",)),
        "client_scores": Output(any(c.defence.name in SCORING for c in cells), ("decisions",)),
        "privacy": Output(bool(private), ("allocation",)),
        "audit": Output(any(privacy.audit for privacy in private), ("runs",)),
        "score": Output(bool(scored and varied), ("allocation",)),
        "gap": Output(has_fulcrum and len(varied - {ALLOCATION}) > 1, ("allocation",)),
        "allocation_effect": Output(has_twins, ("runs",)),
        "inference": Output(attacked, ("inference",)),
        "lift_heatmap": Output(several, ("inference",)),
        "auroc_heatmap": Output(several, ("inference",)),
        "lift_against_epsilon": Output(
            several and any(cell.inference and cell.privacy for cell in cells),
            ("inference", "runs"),
        ),
        "lift_against_score": Output(
            several and any(c.inference for c in scored), ("inference", "runs")
        ),
        "accuracy": Output(True, ("rounds",)),
        "loss": Output(True, ("rounds",)),
    }
    for name, output in figures.items():
        if study.figures and name not in study.figures:
            figures[name] = Output(False, output.tables)
    return tables, figures


def _is_bare(cell: Settings, swept: set[str]) -> bool:
    """Whether every protection that the sweep varies is off."""
    used = {"privacy": cell.privacy, "incentives": cell.incentives}
    return not any((used | {"defence": not cell.defence.is_fedavg}).get(name) for name in swept)
