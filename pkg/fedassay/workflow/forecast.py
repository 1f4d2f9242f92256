"""What a study will cost. Finding out reads its data and builds its models, which checks both."""

import copy
import tempfile
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from fedassay.data.catalogue import REMOTES
from fedassay.data.dataset import Dataset
from fedassay.data.download import download
from fedassay.data.preprocess import preview
from fedassay.data.raw import Request
from fedassay.engine.stacked import StackedExecutor
from fedassay.runs import classical
from fedassay.runs.cohort import Cohort
from fedassay.runs.machine import Machine
from fedassay.runs.sharding import shard
from fedassay.runs.train import prepare
from fedassay.study.assumptions import broken_assumptions
from fedassay.study.classes import class_index, numbered_keywords
from fedassay.study.phases import COALITIONS, Phase
from fedassay.study.settings import Settings
from fedassay.workflow.plan import Plan
from fedassay.workflow.rehearsal import made_up_inputs, peak_bytes, rehearse

# One core of a recent server, to within a factor of about three.
FLOPS_PER_SECOND = 2e10
SECONDS_PER_STEP = {True: 2e-4, False: 1e-3}
"""For a step of all clients stacked, and for one client's step in the loop."""
BACKBONE_FLOPS_PER_PIXEL = 7e4
BACKBONE_FEATURES = 512
SECONDS_PER_JOB = 0.5


@dataclass
class Forecast:
    plan: Plan
    steps: int = 0
    seconds: float = 0.0
    peak_bytes: float = 0.0
    paths: dict[str, None] = field(default_factory=dict)
    """Each model's name, and how it trains."""
    datasets: dict[str, Dataset | None] = field(default_factory=dict)
    """None for one that is not fetched yet, and so is not counted."""
    warnings: dict[str, None] = field(default_factory=dict)
    _rehearsed: dict[str, tuple[int, bool]] = field(default_factory=dict)

    def add_all(self) -> None:
        for cell in self.plan.study.cells:
            dataset = self._dataset(cell.settings)
            names = cell.settings.client_names(dataset.info.site_names if dataset else [])
            self.warnings |= dict.fromkeys(broken_assumptions(cell.settings, len(names)))
            if dataset and (named := cell.settings.data.positive) is not None:
                class_index("data.positive", named, dataset.info.class_names)
            for attack in cell.settings.inferences.values():
                if dataset:
                    numbered_keywords("inference", attack, dataset.info.class_names)
        for phase in self.plan.phases.values():
            if dataset := self._dataset(phase.settings):
                cohort = Cohort(phase, dataset, shard(phase, dataset), self.plan.study.folder)
                if phase.classifier:
                    classical.check(cohort)
                    continue
                self._add(cohort)
        self.seconds += SECONDS_PER_JOB * (len(self.plan.targets) + 2 * len(self.plan.study.seeds))

    def _add(self, cohort: Cohort) -> None:
        training, sampling = cohort.settings.training, cohort.sampling
        flops, is_stacked = self._rehearse(cohort)
        present = (training.clients_per_round or cohort.count) / cohort.count
        steps = present * sampling.steps_after(cohort.schedule.rounds)
        is_together = is_stacked and cohort.phase.kind != "pooled"
        overhead = SECONDS_PER_STEP[is_stacked] * (steps.max() if is_together else steps.sum())
        models = cohort.count if cohort.phase.kind == "alone" else 1
        tested = models * cohort.dataset.is_test.sum() * len(cohort.schedule.evaluated)
        if cohort.phase.kind == COALITIONS:
            members = cohort.coalitions.members
            steps, tested = steps * members.sum(0), len(members) * cohort.dataset.is_test.sum()
            overhead *= len(members) ** (0.5 if is_stacked and _is_plain(cohort.settings) else 1)
        # The backward pass costs twice the forward one, and DP-SGD about as much again.
        passes = steps @ sampling.expected_batch * (5 if sampling.poisson else 3) + tested
        self.steps += int(steps.sum())
        self.seconds += overhead + passes * flops / FLOPS_PER_SECOND

    def _rehearse(self, cohort: Cohort) -> tuple[int, bool]:
        """Set up a training and try the user's code in it, for the errors that it would meet. Gives
        its operations for a record, and whether its clients train stacked. Of seeds, only a random
        graph's can matter."""
        phase = cohort.phase
        seed = phase.seed if cohort.settings.topology.mixing == "gossip" else 0
        if (key := replace(phase, seed=seed).key) not in self._rehearsed:
            inputs = made_up_inputs(cohort.dataset.inputs.shape)
            cohort = replace(cohort, dataset=replace(cohort.dataset, inputs=inputs))
            # What stands for the records takes no memory, and cannot be written.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "The given NumPy array is not writable")
                run, _ = prepare(replace(cohort, phase=_quick(phase)), "rehearsal", Machine())
            if phase.plugins:
                rehearse(run)
            if phase.kind == "federated":
                self.paths[f"{phase.settings.model.name} trains {run.local.executor.path}"] = None
            self.peak_bytes = max(self.peak_bytes, peak_bytes(run))
            with torch.no_grad(), FlopCounterMode(display=False) as counter:
                copy.deepcopy(run.model).eval()(run.records.fetch(torch.arange(2)))
            is_stacked = isinstance(run.local.executor, StackedExecutor)
            self._rehearsed[key] = counter.get_total_flops() // 2, is_stacked
        return self._rehearsed[key]

    def _dataset(self, settings: Settings) -> Dataset | None:
        key = self.plan.dataset(settings).key
        if key not in self.datasets:
            dataset, model = self._preview(settings), settings.model
            if dataset and model.frozen:
                flops = (
                    len(dataset.labels)
                    * BACKBONE_FLOPS_PER_PIXEL
                    * (model.backbone_size or 224) ** 2
                )
                self.seconds += flops / FLOPS_PER_SECOND
                shape = (len(dataset.labels), model.components or BACKBONE_FEATURES)
                info = replace(dataset.info, crop=None, mean=None, std=None)
                dataset = replace(dataset, inputs=np.broadcast_to(np.float32(0), shape), info=info)
            self.datasets[key] = dataset
        return self.datasets[key]

    def _preview(self, settings: Settings) -> Dataset | None:
        files = self.plan.files(settings)
        with tempfile.TemporaryDirectory() as scratch:
            for name, path in files.items():
                if path.is_relative_to(self.plan.workspace.downloads) and not path.exists():
                    if REMOTES[name].url:
                        return None
                    files[name] = Path(scratch, name)
                    download(name, files[name])
            return preview(Request(settings.data, files, self.plan.study.folder))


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
