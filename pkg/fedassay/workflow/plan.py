"""All jobs of one study. Planning never imports torch."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fedassay.data.catalogue import REMOTES, locate
from fedassay.declare import Figure, Table
from fedassay.errors import FedassayError
from fedassay.files import digest
from fedassay.imports import script_digest
from fedassay.plugins import is_plugin
from fedassay.registry import declared
from fedassay.study.phases import Phase, run_phases, shadow_phases
from fedassay.study.settings import Settings
from fedassay.study.study import Cell, Study
from fedassay.workflow.fingerprints import (
    fingerprint,
    named_code,
    phase_files,
    plugin_digest,
    templates_digest,
    training_files,
)
from fedassay.workflow.jobs import Job
from fedassay.workflow.outputs import Output, about, outputs
from fedassay.workflow.paths import DOWNLOADS, FIGURES, HUB, MARKERS, RESULTS, SCRIPTS

SMALL_RUNS_PER_JOB = 128
"""Importing torch takes seconds, and a small model trains in less."""
FIGURE_SUFFIXES = (".pdf", ".png", ".csv", ".txt")
_version = cache(version)


@dataclass(frozen=True)
class Plan:
    study: Study
    data_dir: Path | None = None
    scale: str | None = None
    fresh: bool = False
    pins: dict[str, str] | None = None
    """The libraries' versions, where jobs run in a container or a conda environment."""
    _datasets: dict[str, Job] = field(default_factory=dict)

    @cached_property
    def targets(self) -> dict[Path, Job]:
        """The jobs whose outputs users know by name."""
        name, (tables, figures) = self.study.name, self._outputs
        made = {"study": self.description}
        for table, output in tables.items():
            made[table] = self._table(table, output, [made[source] for source in output.tables])
        plots = [
            Job(
                "plot",
                figure,
                {
                    "results": str(RESULTS / name),
                    "figure": figure,
                    "study": self._file,
                    "uses": named_code(output.code, self._folder),
                },
                [made[source] for source in ("study", *output.tables)],
                target=FIGURES / name / f"{figure}.pdf",
            )
            for figure, output in figures.items()
        ]
        settings = {"results": str(RESULTS / name)}
        export = Job(
            "export", "export", settings, [*made.values()], target=RESULTS / name / "export"
        )
        weights = self._over_runs("weights", "weights", RESULTS / name / "weights")
        page = {"templates": templates_digest(), "obsolete": list(self._obsolete(tables, figures))}
        target = FIGURES / name / "report.html"
        report = Job("report", "report", settings | page, [*made.values(), *plots], target=target)
        return {job.output: job for job in (*made.values(), export, weights, *plots, report)}

    @cached_property
    def _outputs(self) -> tuple[dict[str, Output], dict[str, Output]]:
        tables, figures = outputs(self.study)
        return tables, figures

    @cached_property
    def description(self) -> Job:
        study = self.study
        head = about(study) | {"scale": self.scale}
        head["training_code"] = script_digest(SCRIPTS / "train.py")[:12]
        target = RESULTS / study.name / "study.json"
        return self._over_cells("describe", "study", {"about": head}, target)

    def files(self, settings: Settings) -> dict[str, Path]:
        files = locate(settings.data, self._folder, self.data_dir, DOWNLOADS)
        public = settings.server.path
        return files | ({"server": self._folder / Path(public).expanduser()} if public else {})

    def dataset(self, settings: Settings) -> Job:
        """The job that leaves the records on which `settings` trains."""
        model = settings.model
        frozen = {k: getattr(model, k) for k in ("backbone", "backbone_size", "components")}
        key = digest([settings.data.resolved(), settings.server.path, model.frozen and frozen])
        if key not in self._datasets:
            job = self._preprocess(settings)
            if model.frozen:
                weights, downloads = self._pretrained(model.frozen)
                wanted = {"dataset": str(job.output), "model": frozen, "weights": weights}
                job = Job("embed", job.label, wanted, [job], downloads)
            self._datasets[key] = job
        return self._datasets[key]

    @cached_property
    def phases(self) -> dict[str, Phase]:
        """Every distinct training, by key."""
        cells, seeds = self.study.cells, self.study.seeds
        phases = [p for seed in seeds for c in cells for p in run_phases(c.settings, seed).values()]
        phases += [
            p for cell in cells if cell.settings.inference for p in shadow_phases(cell.settings)
        ]
        return {phase.key: phase for phase in phases}

    def marker(self, phase: Phase) -> Path:
        """It outlives the job, which changes whenever a run is added beside this one."""
        files = phase_files(phase, self._folder)
        uses = [self.dataset(phase.settings).key, files, script_digest(SCRIPTS / "train.py")]
        return MARKERS / digest([phase.key, uses])[:24]

    @cached_property
    def _folder(self) -> Path:
        return Path(os.path.relpath(self.study.folder.resolve()))

    @property
    def _file(self) -> str:
        return str(self._folder / self.study.file.name)

    def _preprocess(self, settings: Settings) -> Job:
        data, is_own_code = settings.data, is_plugin(settings.data.source)
        files = self.files(settings)
        downloads = [path for path in files.values() if path.is_relative_to(DOWNLOADS)]
        # A file with a published checksum is verified instead.
        unverified = [
            path
            for role, path in files.items()
            if path not in downloads and not (role in REMOTES and REMOTES[role].md5)
        ]
        wanted = {
            # Augmentation happens in training, so it makes no second copy of the data.
            "data": {key: value for key, value in data.resolved().items() if key != "augment"},
            "files": {role: str(path) for role, path in files.items()},
            "folder": str(self._folder) if is_own_code else ".",
            "contents": [fingerprint(path) for path in unverified],
            "plugin": plugin_digest(data.source, self._folder) if is_own_code else None,
        }
        return Job("preprocess", "own" if is_own_code else data.source, wanted, downloads=downloads)

    def _pretrained(self, name: str) -> tuple[dict[str, str], list[Path]]:
        folder = self._folder / Path(name).expanduser()
        if folder.is_dir():
            return {"folder": str(folder), "content": fingerprint(folder)}, []
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
            raise FedassayError(
                f"{self.study.file}: model: '{name}' is neither a folder nor a name on the Hugging "
                "Face Hub. Use one such as timm/resnet18.a1_in1k."
            )
        return {"folder": str(HUB / name)}, [HUB / name]

    @cached_property
    def _training(self) -> dict[str, Job]:
        """Each phase's job. Small runs share one by seed, so a new seed leaves the others alone."""
        groups: dict[tuple[str, bool], list[Phase]] = defaultdict(list)
        for phase in self.phases.values():
            label = f"seed{phase.seed}" if phase.seed in self.study.seeds else "shadows"
            groups[label, phase.settings.model.name in ("linear", "mlp")].append(phase)
        jobs: dict[str, Job] = {}
        for (label, is_small), phases in groups.items():
            count = math.ceil(
                len(phases)
                / (self.study.resources.runs_per_job or (SMALL_RUNS_PER_JOB if is_small else 1))
            )
            size = math.ceil(len(phases) / count)
            for start in range(0, len(phases), size):
                group = phases[start : start + size]
                job = self._train(f"{self.study.name}.{label}", group)
                jobs |= {phase.key: job for phase in group}
        return jobs

    def _train(self, label: str, phases: list[Phase]) -> Job:
        datasets = [self.dataset(phase.settings) for phase in phases]
        entries: list[dict[str, Any]] = [
            {"phase": phase.document(), "dataset": str(dataset.output)}
            for phase, dataset in zip(phases, datasets, strict=True)
        ]
        shards = Job(
            "shard",
            label,
            {
                "study": self._file,
                "phases": entries,
                "uses": [phase_files(phase, self._folder)["methods"] for phase in phases],
            },
            datasets,
        )
        trainings, downloads = [], []
        for phase, entry in zip(phases, entries, strict=True):
            pretrained = phase.settings.model.pretrained
            weights, fetched = self._pretrained(pretrained) if pretrained else (None, [])
            files = phase_files(phase, self._folder)
            uses = {"weights": weights, "files": files}
            trainings.append(entry | uses | {"marker": str(self.marker(phase))})
            downloads += fetched
        settings = {
            "study": self._file,
            "name": self.study.name,
            "phases": trainings,
            "shards": str(shards.output),
            "fresh": self.fresh,
            "versions": self._versions("torch", "numpy", "opacus", "dp-accounting"),
        }
        return Job("train", label, settings, [shards, *datasets], downloads)

    def _versions(self, *packages: str) -> dict[str, str]:
        return {name: self.pins[name] if self.pins else _version(name) for name in packages}

    def _record(self, phase: Phase) -> str:
        return str(self._training[phase.key].output / f"{phase.key}.npz")

    def _attacker(self, cell: Cell) -> Job:
        assert cell.settings.inference
        shadows, dataset = shadow_phases(cell.settings), self.dataset(cell.settings)
        method = cell.settings.inference.method
        settings = {
            "study": self._file,
            "settings": cell.settings.resolved(),
            "dataset": str(dataset.output),
            "shadows": [[self._record(p), p.seed] for p in shadows],
            "uses": named_code([method.fit], self._folder),
            "versions": self._versions(*method.packages),
        }
        trained = [self._training[phase.key] for phase in shadows]
        return Job("tadi_fit", self.study.name, settings, [dataset, *trained])

    def _table(self, table: str, output: Output, sources: list[Job]) -> Job:
        target = RESULTS / self.study.name / f"{table}.csv"
        settings = {"table": table, "results": str(target.parent), "study": self._file}
        settings["uses"] = digest(named_code(output.code, self._folder))
        if output.needs == "tables":
            job = Job("aggregate", table, settings, target=target)
        elif output.needs == "data":
            files = [
                training_files(cell.settings, self._folder).get("topology.path")
                for cell in self.study.cells
            ]
            job = self._over_cells("aggregate", table, {"files": files}, target)
        else:
            job = self._over_runs("aggregate", table, target, output.needs == "attacker")
        upstream = [*job.upstream, self.description, *sources]
        return replace(job, settings=job.settings | settings, upstream=upstream)

    def _cell(self, cell: Cell) -> dict[str, Any]:
        return {
            "swept": cell.swept,
            "settings": cell.settings.resolved(),
            "dataset": str(self.dataset(cell.settings).output),
            "runs": [{"run": cell.run_name(seed), "seed": seed} for seed in self.study.seeds],
        }

    def _over_cells(self, script: str, label: str, settings: dict[str, Any], target: Path) -> Job:
        """A job that needs the data but no training."""
        cells = self.study.cells
        settings = settings | {
            "study": self._file,
            "cells": [self._cell(cell) for cell in cells],
        }
        return Job(
            script, label, settings, [self.dataset(c.settings) for c in cells], target=target
        )

    @cached_property
    def _trained_cells(self) -> tuple[list[dict[str, Any]], list[Job]]:
        cells, upstream = [], []
        for cell in self.study.cells:
            cells.append(self._cell(cell))
            upstream.append(self.dataset(cell.settings))
            for run in cells[-1]["runs"]:
                phases = run_phases(cell.settings, run["seed"])
                run["records"] = {kind: self._record(phase) for kind, phase in phases.items()}
                upstream += [self._training[phase.key] for phase in phases.values()]
        return cells, upstream

    def _over_runs(self, script: str, label: str, target: Path, attacked: bool = False) -> Job:
        cells, upstream = self._trained_cells
        if attacked:
            fits = [self._attacker(c) if c.settings.inference else None for c in self.study.cells]
            cells = [
                c | {"attacker": fit and str(fit.output)}
                for c, fit in zip(cells, fits, strict=True)
            ]
            upstream = [*upstream, *filter(None, fits)]
        return Job(script, label, {"table": label, "cells": cells}, upstream, target=target)

    def _obsolete(self, tables: dict[str, Output], figures: dict[str, Output]) -> Iterator[str]:
        """What an earlier form of the study may have left, and would now mislead."""
        name = self.study.name
        for table in (table for table in declared(Table) if table not in tables):
            yield str(RESULTS / name / f"{table}.csv")
        for figure in (figure for figure in declared(Figure) if figure not in figures):
            yield from (str(FIGURES / name / f"{figure}{suffix}") for suffix in FIGURE_SUFFIXES)
