"""The control of a targeted attack: the same federation, on the same seed, without the attack.

Some records get the target class from any model, and an optimised trigger fools models that it
never poisoned. So the control is tested with the trigger as the attackers left it.
"""

from dataclasses import replace

from fedassay.runs.cohort import Cohort
from fedassay.study.phases import Phase


def unattacked(cohort: Cohort) -> Cohort:
    """The defence still expects as many attackers. Nothing observes the training."""
    phase, settings = cohort.phase, cohort.settings
    resolved = {key: section for key, section in phase.resolved.items() if key != "attack"}
    if settings.defence.counts_attackers:
        resolved["defence"] = resolved["defence"] | {"tolerate": settings.tolerated}
    return replace(cohort, phase=Phase(phase.kind, resolved, phase.seed))
