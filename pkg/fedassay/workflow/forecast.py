"""What a study will cost. Finding out reads its data and builds its models, which checks both."""

import tempfile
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
from fedassay.engine.executors import choose_executor
from fedassay.engine.records import Records
from fedassay.engine.sensitivity import refuse_own_state
from fedassay.engine.stacked import StackedExecutor
from fedassay.files import digest
from fedassay.models.build import build_model
from fedassay.runs import classical, threats
from fedassay.runs.cohort import Cohort
from fedassay.runs.noise_plan import NoisePlan
from fedassay.runs.sharding import shard
from fedassay.study.assumptions import broken_assumptions
from fedassay.study.classes import class_index, numbered_keywords
from fedassay.study.settings import Settings
from fedassay.topology.graphs import degrees, metropolis_weights
from fedassay.workflow.plan import Plan

# One core of a recent server, to within a factor of about three.
FLOPS_PER_SECOND = 2e10
SECONDS_PER_STEP = {True: 2e-4, False: 1e-3}
"""For a step of all clients stacked, and for one client's step in the loop."""
BACKBONE_FLOPS_PER_PIXEL = 7e4
BACKBONE_FEATURES = 512
SECONDS_PER_JOB = 2.5


@dataclass
class Forecast:
    plan: Plan
    steps: int = 0
    seconds: float = 0.0
    datasets: dict[str, Dataset | None] = field(default_factory=dict)
    """None for one that is not fetched yet, and so is not counted."""
    warnings: dict[str, None] = field(default_factory=dict)
    _models: dict[str, tuple[int, bool]] = field(default_factory=dict)

    def add_all(self) -> None:
        for cell in self.plan.study.cells:
            dataset = self._dataset(cell.settings)
            names = cell.settings.client_names(dataset.info.site_names if dataset else [])
            self.warnings |= dict.fromkeys(broken_assumptions(cell.settings, len(names)))
            if dataset and (named := cell.settings.data.positive) is not None:
                class_index("data.positive", named, dataset.info.class_names)
            if dataset and cell.settings.inference:
                numbered_keywords("inference", cell.settings.inference, dataset.info.class_names)
        for phase in self.plan.phases.values():
            if dataset := self._dataset(phase.settings):
                cohort = Cohort(phase, dataset, shard(phase, dataset), self.plan.study.folder)
                if phase.classifier:
                    classical.check(cohort)
                    continue
                _rehearse(cohort)
                self._add(cohort)
        self.seconds += SECONDS_PER_JOB * (len(self.plan.targets) + 2 * len(self.plan.study.seeds))

    def _add(self, cohort: Cohort) -> None:
        training, sampling = cohort.settings.training, cohort.sampling
        flops, is_stacked = self._model(cohort)
        present = (training.clients_per_round or cohort.count) / cohort.count
        steps = present * sampling.steps_after(cohort.schedule.rounds)
        is_together = is_stacked and cohort.phase.kind != "pooled"
        overhead = SECONDS_PER_STEP[is_stacked] * (steps.max() if is_together else steps.sum())
        models = cohort.count if cohort.phase.kind == "alone" else 1
        tested = models * cohort.dataset.is_test.sum() * len(cohort.schedule.evaluated)
        # The backward pass costs twice the forward one, and DP-SGD about as much again.
        passes = steps @ sampling.expected_batch * (5 if sampling.poisson else 3) + tested
        self.steps += int(steps.sum())
        self.seconds += overhead + passes * flops / FLOPS_PER_SECOND

    def _model(self, cohort: Cohort) -> tuple[int, bool]:
        settings, dataset = cohort.settings, cohort.dataset
        key = digest([settings.model.resolved(), settings.data.resolved(), not settings.privacy])
        if key not in self._models:
            inputs = torch.zeros(2, *dataset.inputs.shape[1:])
            records = Records(inputs, torch.zeros(2), dataset.classes, crop=dataset.info.crop)
            model = build_model(
                settings.model, records.fetch(torch.arange(2)), dataset.classes, 0, cohort.folder
            ).eval()
            if settings.privacy:
                refuse_own_state(model, records.blank)
            with FlopCounterMode(display=False) as counter:
                model(records.fetch(torch.arange(2)))
            is_stacked = isinstance(choose_executor(model, records), StackedExecutor)
            self._models[key] = counter.get_total_flops() // 2, is_stacked
        return self._models[key]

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
                inputs = np.broadcast_to(np.float32(0), shape)
                dataset = replace(dataset, inputs=inputs, info=replace(dataset.info, crop=None))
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


def _rehearse(cohort: Cohort) -> None:
    """Build what training would, for the errors that it would meet."""
    topology, privacy = cohort.settings.topology, cohort.settings.privacy
    threats.behaviours(cohort)
    threats.defence(cohort)
    if topology.mixing == "gossip":
        metropolis_weights(cohort.graph)
    elif topology.name == "edges":
        degrees(cohort.graph)
    # Calibrating to an ε takes seconds, and `fedassay plan` does that.
    if privacy and not privacy.epsilon:
        NoisePlan(cohort, privacy).run_columns()
