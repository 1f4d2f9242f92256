"""Which tables and figures a study has, and what each figure is drawn from."""

from dataclasses import dataclass

from fedassay.study.study import Study

ALLOCATION = "privacy.allocation"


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
    private = [cell.privacy for cell in cells if cell.privacy]
    scored = [
        c for c in cells if c.privacy and c.privacy.budget and c.privacy.resolved().get("leverage")
    ]
    has_fulcrum = any(privacy.allocation == "fulcrum" for privacy in private)
    has_twins = ALLOCATION in varied and "uniform" in values[ALLOCATION]
    defended = any(cell.defence.name != "mean" for cell in cells)
    compared, attacked = study.uses("baselines"), study.uses("inference")
    several = attacked and any(len(swept) > 2 for swept in values.values())
    tables = {
        "runs": Output(True),
        "rounds": Output(True),
        "clients": Output(True),
        "decisions": Output(defended),
        "sites": Output(compared),
        "allocation": Output(bool(private)),
        "guesses": Output(attacked),
        "inference": Output(attacked, ("guesses",)),
        "equivalence": Output(has_twins, ("runs",)),
        "pareto": Output(has_twins and has_fulcrum and "privacy.budget" in varied, ("runs",)),
    }
    figures = {
        "final_accuracy": Output(bool(varied), ("runs",)),
        "site_gains": Output(any("alone" in cell.baselines for cell in cells), ("sites",)),
        "sites": Output(compared, ("sites",)),
        "incentives": Output(study.uses("incentives"), ("runs",)),
        "settlement": Output(study.uses("incentives"), ("clients",)),
        "exclusions": Output(defended, ("decisions",)),
        "privacy": Output(bool(private), ("allocation",)),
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
    return tables, figures
