"""A run's federation, with its noise if it is private."""

from dataclasses import replace
from typing import TYPE_CHECKING

from fedassay.engine.federation import Federation
from fedassay.engine.sensitivity import check_sensitivity
from fedassay.privacy.secret import run_secret
from fedassay.randomness import Streams
from fedassay.runs.assemble import Shared, assemble
from fedassay.runs.cohort import Cohort
from fedassay.runs.machine import Machine

if TYPE_CHECKING:
    from fedassay.runs.private import PrivateRun


def prepare(
    cohort: Cohort, identity: str, machine: Machine, shared: Shared | None = None
) -> tuple[Federation, "PrivateRun | None"]:
    privacy, cohort = cohort.settings.privacy, cohort.with_integers()
    if not privacy:
        return assemble(cohort, None, machine, shared), None
    # The accountants take over a second to import.
    from fedassay.runs.noise_plan import NoisePlan
    from fedassay.runs.private import PrivateRun

    world = machine.world
    secret = run_secret(identity) if world.rank == 0 and cohort.settings.is_secret else b""
    private = PrivateRun(
        NoisePlan(cohort, privacy), Streams(cohort.phase.seed, world.agree(secret))
    )
    federation = assemble(replace(cohort, dataset=private.dataset), private.noise, machine, shared)
    if privacy.level == "record":
        check_sensitivity(federation.local, federation.flat)
    return federation, private
