"""One call of Snakemake: its configuration, and the plans of the studies that it asks for."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from fedassay.errors import FedassayError, suggest
from fedassay.study.keys import Count, Section, Text, one_of
from fedassay.study.load import load_study
from fedassay.study.messages import dotted_keys, explain
from fedassay.study.sections.training import DEVICES, Resources
from fedassay.study.study import Study
from fedassay.workflow.fingerprints import templates_digest
from fedassay.workflow.jobs import Job, write_jobs
from fedassay.workflow.paths import FIGURES, RESULTS, ROOT
from fedassay.workflow.plan import Plan

INDEX = FIGURES / "index.html"


class Config(Section):
    scale: Annotated[str, one_of("demo", "small", "paper")] = "demo"
    study: Text | None = None
    data_dir: Text | None = None
    fresh: Annotated[bool, Field(strict=False)] = False
    ranks: Annotated[Count | None, Field(strict=False)] = None
    device: Annotated[str | None, one_of(*DEVICES)] = None


def _read_config(config: dict[str, Any]) -> Config:
    try:
        return Config.model_validate(config)
    except ValidationError as error:
        key, message = explain(error, dotted_keys(Config))
        raise FedassayError(f"--config {key}: {message}") from None


def find_data_dir(name: str | None) -> Path | None:
    if name and not Path(name).expanduser().is_dir():
        raise FedassayError(f"data_dir: {name} is not a folder. Name one that exists.")
    return Path(name).expanduser().resolve() if name else None


class Session:
    """`figures/all` is the user's study, or else the shipped ones of the chosen scale. A study is
    planned only when a target needs it, so one of another scale can be named too."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.config = _read_config(config)
        self._studies: dict[str, Study] = {}
        self._jobs: dict[str, dict[Path, Job]] = {}
        if self.config.study:
            study = load_study(self.config.study)
            self._studies[study.name], self._files = study, {study.name: study.file}
            self._main = [study.name]
        else:
            self._files = {file.stem: file for file in sorted(ROOT.glob("config/*/*.yaml"))}
            self._main = [n for n, f in self._files.items() if f.parent.name == self.config.scale]

    def everything(self) -> list[str]:
        return [str(path) for name in self._main for path in self._targets(name)] + [str(INDEX)]

    def resources(self, key: str) -> Resources:
        """What the study of a training job asks for. It is no part of the job, so asking for more
        memory retrains nothing."""
        name = key.rsplit(".", 2)[0]
        asked = self._study(name).resources if name in self._files else Resources()
        overrides = {n: value for n in ("ranks", "device") if (value := getattr(self.config, n))}
        return asked.model_copy(update=overrides)

    def job(self, target: Path | str) -> Job:
        """The job that writes a table, a page or a figure's PDF."""
        target = Path(target)
        if target == INDEX:
            return self._index
        name = target.parts[1]
        if name not in self._files:
            raise FedassayError(
                f"{target}: there is no study '{name}'. {suggest(name, self._files)}"
            )
        jobs = self._targets(name)
        if target not in jobs:
            raise FedassayError(f"No study makes {target}. {suggest(target, map(str, jobs))}")
        return jobs[target]

    def _study(self, name: str) -> Study:
        if name not in self._studies:
            self._studies[name] = load_study(self._files[name])
        return self._studies[name]

    def _targets(self, name: str) -> dict[Path, Job]:
        if name not in self._jobs:
            study, data_dir = self._study(name), find_data_dir(self.config.data_dir)
            scale = None if self.config.study else study.folder.name
            self._jobs[name] = Plan(study, data_dir, scale, self.config.fresh).targets
            write_jobs(self._jobs[name].values())
        return self._jobs[name]

    @cached_property
    def _index(self) -> Job:
        reports = [self.job(FIGURES / name / "report.html") for name in self._main]
        settings = {"results": str(RESULTS), "first": self._main, "templates": templates_digest()}
        index = Job("index", "index", settings, reports, target=INDEX)
        write_jobs([index])
        return index
