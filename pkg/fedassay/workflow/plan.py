"""All jobs of one study. Planning never imports torch."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fedassay.analysis.runs import Arm
from fedassay.data.catalogue import REMOTES, locate
from fedassay.declare import Answer, is_built_in
from fedassay.errors import FedassayError
from fedassay.files import digest
from fedassay.imports import library_digest
from fedassay.plugins import is_plugin, option_files
from fedassay.registry import declared
from fedassay.stages.reads import Reads, fingerprint
from fedassay.stages.training import Training
from fedassay.stages.workspace import FIGURE_FILES, Workspace
from fedassay.study.phases import Phase, run_phases, shadow_phases, training_code
from fedassay.study.settings import Settings
from fedassay.study.study import Cell, Study
from fedassay.workflow.jobs import Job
from fedassay.workflow.outputs import Output, about, outputs
from fedassay.workflow.paths import HERE, PACKAGE

SMALL_RUNS_PER_JOB = 128
"""Importing torch takes seconds, and a small model trains in less."""
TRAINING_PACKAGES = ("torch", "numpy", "scipy", "networkx", "timm", "opacus", "dp-accounting")
TABLE_PACKAGES = ("numpy", "pandas", "scipy", "scikit-learn")
RECORDED_PACKAGES = ("fedassay", *TRAINING_PACKAGES, "scikit-learn", "lightgbm")
WORDING = ("title", "claims", "figures")
"""The keys of `study.json` that only the verdicts and the report read."""


@dataclass(frozen=True)
class Plan:
    study: Study
    data_dir: Path | None = None
    workspace: Workspace = HERE
    scale: str | None = None
    pins: dict[str, str] = field(default_factory=dict)
    """The libraries' versions, where jobs run in a container or a conda environment."""
    is_draft: bool = False
    """Whether the tables go to a scratch folder, leaving the study's results as they are."""
    _datasets: dict[str, Job] = field(default_factory=dict)
    _measured: dict[Reads, Reads] = field(default_factory=dict)
    _installed: dict[str, str] = field(default_factory=dict)

    @cached_property
    def results(self) -> Path:
        parent = self.workspace.work / "drafts" if self.is_draft else self.workspace.results
        return parent / self.study.name

    @cached_property
    def figures(self) -> Path:
        return self.workspace.figures / self.study.name

    @cached_property
    def targets(self) -> dict[Path, Job]:
        """The jobs whose outputs users know by name."""
        jobs = [*self.tables.values(), self.provenance, self.weights, *self.plots]
        return {job.output: job for job in (*jobs, self.export, self.report)}

    @cached_property
    def description(self) -> Job:
        """It leaves out the study's wording, so that a new title or claim redraws nothing."""
        head = {key: value for key, value in self._about.items() if key not in WORDING}
        head["tables"] = [name for name in head["tables"] if name != "verdicts"]
        arms, datasets = self._arms
        arguments, folder = {"about": head, "arms": arms}, self.workspace.work / "describe"
        return Job("describe", arguments, folder, self.study.name, upstream=datasets)

    @cached_property
    def tables(self) -> dict[str, Job]:
        made: dict[str, Job] = {}
        for name, output in self._outputs[0].items():
            arms, upstream = self._arms_for(output.needs)
            code, edges, packages = list(output.code), [], [*TABLE_PACKAGES]
            if output.needs == "data":
                # Such a table works out for itself what training would do.
                code += [name for phase in self.phases.values() for name in training_code(phase)]
                edges = [file for arm in arms for file in self._edges(arm.settings)]
                packages += TRAINING_PACKAGES
            made[name] = Job(
                "aggregate",
                {
                    "description": self.description.output,
                    "claims": self._about["claims"] if name == "verdicts" else [],
                    "arms": arms,
                    "folder": self.folder,
                },
                self.results / f"{name}.csv",
                upstream=[self.description, *upstream, *(made[source] for source in output.tables)],
                code=_modules(code),
                reads=self._reads(_plugins(output.code), edges),
                versions=self._versions(*packages),
                uses=name,
            )
        return made

    @cached_property
    def provenance(self) -> Job:
        """`study.json`. It follows the runs, so a failed training leaves old results whole."""
        modules = {module for job in self.training_jobs.values() for module in job.modules}
        found = {
            "training_code": library_digest(tuple(sorted(modules)))[:12],
            "made": {
                name: job.key for name, job in (self.tables | {"weights": self.weights}).items()
            },
        }
        return Job(
            "provenance",
            {
                "description": self.description.output,
                "about": self._about | found,
                "packages": RECORDED_PACKAGES,
            },
            self.results / "study.json",
            upstream=[self.description, self.tables["runs"], self.weights],
            versions=self._versions(*RECORDED_PACKAGES),
        )

    @cached_property
    def weights(self) -> Job:
        arms, upstream = self._trained_arms
        output = self.results / "weights" / "inputs.json"
        beside = [output.with_name(f"{name}.safetensors") for arm in arms for name in arm.seeds]
        return Job("weights", {"arms": arms}, output, upstream=upstream, beside=beside)

    @cached_property
    def plots(self) -> list[Job]:
        return [self._plot(name, output) for name, output in self._outputs[1].items()]

    @cached_property
    def export(self) -> Job:
        arguments = {"results": self.results, "tables": list(self.tables)}
        names = dict.fromkeys(["runs", *self.tables])
        output, *beside = (self.results / "export" / f"{name}.parquet" for name in names)
        return Job("export", arguments, output, upstream=[*self.tables.values()], beside=beside)

    @cached_property
    def report(self) -> Job:
        return Job(
            "report",
            {"results": self.results},
            self.figures / "report.html",
            upstream=[self.provenance, *self.tables.values(), *self.plots],
            code=_modules(answer.code for answer in declared(Answer).values()),
            uses=fingerprint(PACKAGE / "report" / "templates"),
        )

    def files(self, settings: Settings) -> dict[str, Path]:
        files = locate(settings.data, self.folder, self.data_dir, self.workspace.downloads)
        public = settings.server.path
        return files | ({"server": self.folder / Path(public).expanduser()} if public else {})

    def dataset(self, settings: Settings) -> Job:
        """The job that leaves the records on which `settings` trains."""
        model = settings.model
        frozen = {k: getattr(model, k) for k in ("backbone", "backbone_size", "components")}
        key = digest([settings.data.resolved(), settings.server.path, model.frozen and frozen])
        if key not in self._datasets:
            job = self._preprocess(settings)
            if model.frozen:
                weights, fetched = self._pretrained(model.frozen)
                job = Job(
                    "embed",
                    {"dataset": job.output, "model": frozen, "weights": weights},
                    self.workspace.work / "embed",
                    job.label,
                    upstream=[job],
                    after=fetched,
                    reads=self._reads(files=[] if fetched else [weights]),
                    versions=self._versions("torch", "timm"),
                    is_private=job.is_private,
                )
            self._datasets[key] = job
        return self._datasets[key]

    @cached_property
    def phases(self) -> dict[str, Phase]:
        """Every distinct training, by key."""
        cells, seeds = self.study.cells_by_fold, self.study.seeds
        phases = [p for seed in seeds for c in cells for p in run_phases(c.settings, seed).values()]
        phases += [phase for arm in self.shadows for own in arm.values() for phase in own]
        return {phase.key: phase for phase in phases}

    @cached_property
    def shadows(self) -> list[dict[str, list[Phase]]]:
        """Those of each arm's inference attackers."""
        return [shadow_phases(cell.settings) for cell in self.study.cells_by_fold]

    @cached_property
    def trainings(self) -> dict[str, Training]:
        return {key: self._training(phase) for key, phase in self.phases.items()}

    @cached_property
    def training_jobs(self) -> dict[str, Job]:
        """Each phase's job. Small runs share one by seed, so a new seed leaves the others alone."""
        groups: dict[tuple[str, bool], list[Phase]] = defaultdict(list)
        for phase in self.phases.values():
            label = f"seed{phase.seed}" if phase.seed in self.study.seeds else "shadows"
            groups[label, phase.settings.model.name in ("linear", "mlp")].append(phase)
        jobs: dict[str, Job] = {}
        for (label, is_small), phases in groups.items():
            most = self.study.resources.runs_per_job or (SMALL_RUNS_PER_JOB if is_small else 1)
            size = math.ceil(len(phases) / math.ceil(len(phases) / most))
            for start in range(0, len(phases), size):
                group = phases[start : start + size]
                job = self._train(f"{self.study.name}.{label}", group)
                jobs |= {phase.key: job for phase in group}
        return jobs

    @cached_property
    def folder(self) -> Path:
        """The study's. Relative, so that a working folder may move with its jobs."""
        return Path(os.path.relpath(self.study.folder.resolve()))

    @cached_property
    def _outputs(self) -> tuple[dict[str, Output], dict[str, Output]]:
        return outputs(self.study)

    @cached_property
    def _about(self) -> dict[str, Any]:
        return about(self.study) | {"scale": self.scale}

    def _preprocess(self, settings: Settings) -> Job:
        data, files, downloads = settings.data, self.files(settings), self.workspace.downloads
        fetched = [role for role, path in files.items() if path == downloads / role]
        # A file with a published checksum is verified instead.
        unverified = [
            path
            for role, path in files.items()
            if role not in fetched and not (role in REMOTES and REMOTES[role].md5)
        ]
        # These matter only later, so they make no second copy of the data.
        section = {k: v for k, v in data.resolved().items() if k not in ("augment", "positive")}
        plugins = [data.source] if is_plugin(data.source) else []
        return Job(
            "preprocess",
            {"data": section, "files": files, "folder": self.folder},
            self.workspace.work / "preprocess",
            "own" if plugins else data.source,
            after=[download_job(self.workspace, role) for role in fetched],
            reads=self._reads(plugins, unverified, data.independent),
            versions=self._versions(*TABLE_PACKAGES, "pillow", "pyreadstat"),
            is_private=not data.is_public,
        )

    def _pretrained(self, name: str) -> tuple[Path, list[Job]]:
        """The folder of these weights, and the job that fetches them if they are not the user's."""
        folder = self.folder / Path(name).expanduser()
        if folder.is_dir():
            return folder, []
        if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name):
            raise FedassayError(
                f"{self.study.file}: model: '{name}' is neither a folder nor a name on the Hugging "
                "Face Hub. Use one such as timm/resnet18.a1_in1k."
            )
        job = download_job(self.workspace, name, is_model=True)
        return job.output, [job]

    def _training(self, phase: Phase) -> Training:
        settings = phase.settings
        files = self._edges(settings)
        for name, options in phase.plugins:
            files += option_files(name, options, self.folder)
        weights = None
        if settings.model.pretrained:
            weights, fetched = self._pretrained(settings.model.pretrained)
            files += [] if fetched else [weights]
        reads = self._reads([name for name, _ in phase.plugins], files, settings.data.independent)
        stages = "fedassay.stages.shard", "fedassay.stages.train"
        code = library_digest((*stages, *_modules(training_code(phase))))
        packages = [*TRAINING_PACKAGES, *(["scikit-learn"] if phase.classifier else [])]
        recipe = digest([phase.document(), code, self._versions(*packages), reads.digest])
        return Training(phase, self.dataset(settings).output, weights, reads, recipe[:32])

    def _edges(self, settings: Settings) -> list[Path]:
        path = settings.topology.resolved().get("path")
        return [self.folder / Path(path).expanduser()] if path else []

    def _train(self, label: str, phases: list[Phase]) -> Job:
        trainings = [self.trainings[phase.key] for phase in phases]
        datasets = [self.dataset(phase.settings) for phase in phases]
        code = _modules(name for phase in phases for name in training_code(phase))
        shards = Job(
            "shard",
            {"phases": [(one.phase, one.dataset) for one in trainings]},
            self.workspace.work / "shard",
            label,
            upstream=datasets,
            code=code,
            versions=self._versions("numpy"),
        )
        named = {phase.settings.model.pretrained for phase in phases}
        # Named only so that a process can import the accountants ahead of the job.
        private = ["fedassay.runs.noise_plan" for phase in phases if phase.settings.privacy]
        return Job(
            "train",
            {"trainings": trainings, "shards": shards.output, "store": self.workspace.store},
            self.workspace.work / "train",
            label,
            upstream=[shards, *datasets],
            after=[job for name in named if name for job in self._pretrained(name)[1]],
            code=(*code, *private),
            versions=self._versions(*TRAINING_PACKAGES),
        )

    def _record(self, phase: Phase) -> Path:
        return self.training_jobs[phase.key].output / f"{phase.key}.npz"

    def _attack(self, settings: Settings, name: str, shadows: list[Phase]) -> Job:
        dataset, method = self.dataset(settings), settings.inferences[name].method
        records = [(self._record(phase), phase.seed) for phase in shadows]
        return Job(
            "attack",
            {"name": name, "settings": settings, "dataset": dataset.output, "shadows": records},
            self.workspace.work / "attack",
            self.study.name,
            upstream=[dataset, *(self.training_jobs[phase.key] for phase in shadows)],
            code=_modules([method.fit]),
            versions=self._versions(*method.packages),
        )

    def _plot(self, name: str, output: Output) -> Job:
        pdf, *beside = (self.figures / f"{name}{suffix}" for suffix in FIGURE_FILES)
        return Job(
            "plot",
            {
                "description": self.description.output,
                "results": self.results,
                "folder": self.folder,
            },
            pdf,
            upstream=[self.description, *(self.tables[source] for source in output.tables)],
            code=_modules(output.code),
            reads=self._reads(_plugins(output.code)),
            versions=self._versions(*TABLE_PACKAGES, "matplotlib"),
            uses=name,
            beside=beside,
        )

    def _arms_for(self, needs: str) -> tuple[list[Arm], list[Job]]:
        """The arms with what a table needs of them, and the jobs that make it."""
        if needs == "tables":
            return [], []
        if needs == "data":
            return self._arms
        arms, upstream = self._trained_arms
        if needs == "records":
            return arms, upstream
        attacked, fitted = [], []
        for arm, shadows in zip(arms, self.shadows, strict=True):
            fits = {name: self._attack(arm.settings, name, own) for name, own in shadows.items()}
            attacked.append(replace(arm, attackers={n: job.output for n, job in fits.items()}))
            fitted += fits.values()
        return attacked, [*upstream, *fitted]

    @cached_property
    def _arms(self) -> tuple[list[Arm], list[Job]]:
        datasets = [self.dataset(cell.settings) for cell in self.study.cells_by_fold]
        arms = [
            Arm(cell.swept, cell.settings, dataset.output, self._seeds(cell))
            for cell, dataset in zip(self.study.cells_by_fold, datasets, strict=True)
        ]
        return arms, datasets

    def _seeds(self, cell: Cell) -> dict[str, int]:
        return {cell.run_name(seed): seed for seed in self.study.seeds}

    @cached_property
    def _trained_arms(self) -> tuple[list[Arm], list[Job]]:
        arms, upstream = [], [*self._arms[1]]
        for arm in self._arms[0]:
            records = {}
            for name, seed in arm.seeds.items():
                phases = run_phases(arm.settings, seed)
                records[name] = {kind: self._record(phase) for kind, phase in phases.items()}
                upstream += [self.training_jobs[phase.key] for phase in phases.values()]
            arms.append(replace(arm, records=records))
        return arms, list(dict.fromkeys(upstream))

    def _reads(
        self, plugins: Iterable[str] = (), files: Iterable[Path] = (), is_secret: bool = False
    ) -> Reads:
        reads = Reads(self.folder, tuple(plugins), tuple(dict.fromkeys(files)), is_secret)
        if reads not in self._measured:
            self._measured[reads] = reads.measured()
        return self._measured[reads]

    def _versions(self, *packages: str) -> dict[str, str]:
        for name in set(packages) - self._installed.keys():
            self._installed[name] = self.pins.get(name) or version(name)
        return {name: self._installed[name] for name in packages}


def find_data_dir(name: str | Path | None) -> Path | None:
    if name and not Path(name).expanduser().is_dir():
        raise FedassayError(f"data_dir: {name} is not a folder. Name one that exists.")
    return Path(name).expanduser().resolve() if name else None


def download_job(workspace: Workspace, name: str, is_model: bool = False) -> Job:
    folder = workspace.hub if is_model else workspace.downloads
    return Job("download", {"name": name, "is_model": is_model}, folder / name)


def index_job(workspace: Workspace, plans: list[Plan]) -> Job:
    """The page over all studies, which starts with these, and the scorecard."""
    return Job(
        "index",
        {"results": workspace.results, "first": [plan.study.name for plan in plans]},
        workspace.figures / "index.html",
        upstream=[plan.report for plan in plans],
        beside=[workspace.figures / "scorecard.csv"],
    )


def _modules(code: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({name.partition(":")[0] for name in code if is_built_in(name)}))


def _plugins(code: Iterable[str]) -> list[str]:
    return [name for name in code if not is_built_in(name)]
