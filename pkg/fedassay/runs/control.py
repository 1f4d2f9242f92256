"""The control of a targeted attack: the same federation, on the same seed, without the attack.

Some records get the target class from any model, and an optimised trigger fools models that it
never poisoned. So the control is tested with the trigger as the attackers left it.
"""

from dataclasses import replace
from pathlib import Path

from fedassay.engine.federation import Federation
from fedassay.engine.state import State
from fedassay.runs.checkpoints import run_with_checkpoints
from fedassay.runs.cohort import Cohort
from fedassay.runs.machine import Machine
from fedassay.runs.prepare import prepare
from fedassay.study.phases import Phase

Controls = dict[tuple[str, str], tuple[str, State]]
"""The identity and the final state of each control so far. A job's attacks share them."""


def unattacked(cohort: Cohort) -> Cohort:
    """The defence still expects as many attackers. Nothing observes the training."""
    phase, settings = cohort.phase, cohort.settings
    resolved = {key: section for key, section in phase.resolved.items() if key != "attack"}
    if settings.defence.counts_attackers:
        resolved["defence"] = resolved["defence"] | {"tolerate": settings.tolerated}
    return replace(cohort, phase=Phase(phase.kind, resolved, phase.seed))


def trained_control(
    cohort: Cohort, identity: str, checkpoint: Path, name: str, machine: Machine, known: Controls
) -> tuple[Federation, State]:
    """The finished control of an attacked run. It is trained unless it is `known`."""
    cohort, own = unattacked(cohort), checkpoint.with_name("control.safetensors")
    key = cohort.phase.key, cohort.dataset.digest
    identity, state = known.get(key, (f"{identity} control", None))
    run, private = prepare(cohort, identity, machine)
    run = replace(run, evaluated=[], may_diverge=True)
    if state is None:
        if machine.world.rank == 0 and not checkpoint.exists():
            own.unlink(missing_ok=True)
        state = run_with_checkpoints(run, own, f"{name}, unattacked")
        known[key] = identity, (state := replace(state, optimiser={}, clients={}))
        if machine.world.rank == 0:
            own.unlink(missing_ok=True)
    if private:
        private.calibrate(run, state)
    return run, state
