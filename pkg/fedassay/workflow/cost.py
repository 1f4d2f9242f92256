"""What one training will cost, from its model's operations and its clients' steps."""

import time
import timeit
import warnings
from dataclasses import dataclass, field, replace
from functools import cache, partial

import numpy as np
import torch

from fedassay.engine.stacked import StackedExecutor
from fedassay.plugins import is_plugin
from fedassay.runs.cohort import Cohort
from fedassay.runs.machine import Machine, flops_a_record
from fedassay.runs.prepare import prepare
from fedassay.study.phases import COALITIONS, Phase
from fedassay.study.settings import Settings
from fedassay.workflow.trial_round import made_up_inputs, peak_bytes, try_one_round


@dataclass(frozen=True)
class Rates:
    flops_a_second: float
    stacked_step_seconds: float
    """What a step of all clients takes, apart from its arithmetic."""
    looped_step_seconds: float
    """The same for one client's step in the loop."""
    row_seconds: float
    """What each client adds to a step of all."""
    image_flops_a_second: float = 0
    """For a convolutional network, where that is known to differ."""


CORE = Rates(2e10, 2e-4, 1e-3, 4e-6)
"""One core of a recent server, to within a factor of about three."""
GPU = Rates(3e12, 1e-2, 1e-2, 0)
"""For a card of a third of an H100's speed, which reaches 9 to 17 TFLOP/s and 5 ms a step."""
SHARE_OF_PEAK = 0.7
"""A whole network's speed, as a share of one convolution's. `benchmarks/forecast.py` tests it."""
SECONDS_PER_GATHERED_FLOAT = 1e-8
"""Attacks, observers and defences see every update on the host."""
USUAL_TRIALS, SECONDS_PER_TRIAL_STEP = 20_000, 1.5e-7
"""An audit takes more trials than it is asked for, where it needs them."""


@cache
def this_core() -> Rates:
    """`CORE`, with convolutions at the speed that this machine shows in a brief trial."""
    threads = torch.get_num_threads()
    convolve = partial(
        torch.conv2d, torch.ones(16, 64, 16, 16), torch.ones(64, 64, 3, 3), padding=1
    )
    flops = 2 * 16 * 16 * 16 * 64 * 64 * 9
    torch.set_num_threads(1)
    try:
        seconds = min(timeit.repeat(convolve, timer=time.thread_time, repeat=8, number=1))
    finally:
        torch.set_num_threads(threads)
    return replace(CORE, image_flops_a_second=SHARE_OF_PEAK * flops / seconds)


@dataclass(frozen=True)
class Setup:
    """What setting a training up has shown."""

    path: str
    is_stacked: bool
    flops: int
    """Of one record's forward pass."""
    has_convolutions: bool
    gathered_floats: int
    """Of each client's update, in each round."""
    peak_bytes: float


@dataclass(frozen=True)
class Cost:
    cohort: Cohort
    setup: Setup

    @property
    def steps(self) -> int:
        return int(self._client_steps.sum())

    def seconds(self, rates: Rates) -> float:
        cohort, setup, steps = self.cohort, self.setup, self._own_steps
        overhead = rates.stacked_step_seconds if setup.is_stacked else rates.looped_step_seconds
        is_together = setup.is_stacked and cohort.phase.kind != "pooled"
        overhead *= steps.max() if is_together else steps.sum()
        tests = (cohort.count if cohort.phase.kind == "alone" else 1) * len(
            cohort.schedule.evaluated
        )
        if cohort.phase.kind == COALITIONS:
            tests = len(cohort.coalitions.members)
            overhead *= tests ** (0.5 if setup.is_stacked and _is_plain(cohort.settings) else 1)
        # The backward pass costs twice the forward one, and DP-SGD about as much again.
        trained = self._client_steps @ cohort.sampling.expected_batch
        passes = trained * (5 if cohort.sampling.poisson else 3)
        passes += tests * cohort.dataset.is_test.sum()
        gathered = setup.gathered_floats * self._present * cohort.schedule.rounds
        flops_a_second = rates.flops_a_second
        if setup.has_convolutions and rates.image_flops_a_second:
            flops_a_second = rates.image_flops_a_second
        arithmetic = passes * setup.flops / flops_a_second
        hooks = gathered * SECONDS_PER_GATHERED_FLOAT
        training = overhead + self.steps * rates.row_seconds + arithmetic
        alone = arithmetic + self.steps * rates.looped_step_seconds
        known = cohort.count, training, alone / (self._present * cohort.schedule.rounds)
        attacks = (attack.method.seconds(attack.own, *known) for attack in cohort.phase.attacks)
        extras = self._of_attack(training, hooks) + sum(attacks) + self._of_audit
        return float(training + hooks + extras)

    @property
    def _of_audit(self) -> float:
        cohort, privacy = self.cohort, self.cohort.settings.privacy
        if not (privacy and privacy.audit and cohort.phase.kind == "federated"):
            return 0.0
        steps = self._own_steps.mean() if cohort.sampling.poisson else cohort.schedule.rounds
        return max(privacy.audit, USUAL_TRIALS) * steps * SECONDS_PER_TRIAL_STEP

    def _of_attack(self, training: float, hooks: float) -> float:
        """A control's training, a search's trials of the defence, and a trigger's passes, each of
        which takes 64 records through two models on the host."""
        if not (attack := self.cohort.settings.attack):
            return 0.0
        has_control = (
            attack.is_targeted and attack.control and self.cohort.phase.kind == "federated"
        )
        keys = {} if is_plugin(attack.name) else attack.keywords
        trials, passes = keys["trials"] if keys.get("optimised") else 0, keys.get("passes", 0)
        one_pass = CORE.looped_step_seconds + 6 * 64 * self.setup.flops / CORE.flops_a_second
        searching = trials * hooks + passes * one_pass * self.cohort.schedule.rounds
        return has_control * (training + hooks) + searching

    @property
    def _present(self) -> int:
        return self.cohort.settings.training.clients_per_round or self.cohort.count

    @property
    def _own_steps(self) -> np.ndarray:
        cohort = self.cohort
        return self._present / cohort.count * cohort.sampling.steps_after(cohort.schedule.rounds)

    @property
    def _client_steps(self) -> np.ndarray:
        """Each client's, over all the coalitions that it is in."""
        if self.cohort.phase.kind != COALITIONS:
            return self._own_steps
        return self._own_steps * self.cohort.coalitions.members.sum(0)


@dataclass
class Costs:
    """Sets each training up once for all its seeds, of which only a random graph's can matter."""

    _setups: dict[str, Setup] = field(default_factory=dict)

    def of(self, cohort: Cohort) -> Cost:
        seed = cohort.phase.seed if cohort.settings.topology.mixing == "gossip" else 0
        if (key := replace(cohort.phase, seed=seed).key) not in self._setups:
            self._setups[key] = _set_up(cohort)
        return Cost(cohort, self._setups[key])


def _set_up(cohort: Cohort) -> Setup:
    """This also tries the user's code, for the errors that the training would meet."""
    dataset = replace(cohort.dataset, inputs=made_up_inputs(cohort.dataset.inputs.shape))
    quick = replace(cohort, dataset=dataset, phase=_quick(cohort.phase))
    # What stands for the records takes no memory, and cannot be written.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        run, _ = prepare(quick, "trial", Machine())
    if cohort.phase.plugins:
        try_one_round(run)
    return Setup(
        run.local.executor.path,
        isinstance(run.local.executor, StackedExecutor),
        flops_a_record(run.model, run.records.fetch(torch.arange(2))),
        any(isinstance(layer, torch.nn.Conv2d) for layer in run.model.modules()),
        len(run.flat.weights) if run.has_hooks else 0,
        peak_bytes(run) + cohort.dataset.inputs.nbytes,
    )


def _is_plain(settings: Settings) -> bool:
    """Whether its coalitions share their steps."""
    forges = settings.attack and settings.attack.method.forges
    return settings.defence.is_fedavg and not (forges or settings.watches_riders)


def _quick(phase: Phase) -> Phase:
    """The phase without what takes long to set up: the server's training, and finding the noise
    for an ε, which `fedassay plan` does."""
    resolved = phase.resolved | {"server": phase.resolved["server"] | {"pretrain_epochs": 0}}
    if (privacy := phase.settings.privacy) and privacy.epsilon:
        resolved["privacy"] = {"level": privacy.level, "clip": privacy.clip, "noise_multiplier": 1}
    return replace(phase, resolved=resolved)
