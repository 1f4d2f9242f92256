"""One call of Snakemake: its configuration, and the plans of the studies that it asks for."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError

from fedassay.errors import FedassayError, suggest
from fedassay.study.keys import Section, Text, one_of
from fedassay.study.load import load_study
from fedassay.study.messages import dotted_keys, explain
from fedassay.study.sections.training import Resources
from fedassay.workflow.jobs import Job, write_jobs
from fedassay.workflow.paths import FIGURES, ROOT
from fedassay.workflow.plan import Plan

_NAMED = re.compile(r"(figures|results)/[^_/][^/]*/[^/]+")


class Config(Section):
    scale: Annotated[str, one_of("demo", "small", "paper")] = "demo"
    study: Text | None = None
    data_dir: Text | None = None
    fresh: Annotated[bool, Field(strict=False)] = False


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
    """`figures/all` is the user's study, or else the shipped ones of the chosen scale. A shipped
    study of another scale is planned only when a target names it."""

    def __init__(self, config: dict[str, Any], requested: Collection[str]) -> None:
        self.config = _read_config(config)
        named = [path for path in map(Path, requested) if _NAMED.fullmatch(path.as_posix())]
        if self.config.study:
            main = [Path(self.config.study)]
        elif named and len(named) == len(requested):
            main = []
        else:
            main = sorted((ROOT / "config" / self.config.scale).glob("*.yaml"))
        shipped = [] if self.config.study else ROOT.glob("config/*/*.yaml")
        others = [file for file in shipped if file.stem in {path.parts[1] for path in named}]
        self.plans = {file: self._plan(file) for file in dict.fromkeys([*main, *others])}
        self.jobs = {
            path: job for plan in self.plans.values() for path, job in plan.targets.items()
        }
        self.everything = [str(path) for file in main for path in self.plans[file].targets]
        for path in named:
            self.job(path)
        write_jobs(self.jobs.values())

    def _plan(self, file: Path) -> Plan:
        scale = None if self.config.study else file.parent.name
        return Plan(load_study(file), find_data_dir(self.config.data_dir), scale, self.config.fresh)

    def resources(self, key: str) -> dict[str, int]:
        """What the study of a training job asks for. It is no part of the job, so asking for more
        memory retrains nothing."""
        name = key.rsplit(".", 2)[0]
        asked = [plan.study.resources for plan in self.plans.values() if plan.study.name == name]
        return (asked[0] if asked else Resources()).resolved()

    def job(self, target: Path | str) -> Job:
        """The job that writes a table, a report, or any of a figure's files."""
        target = Path(target)
        is_figure = target.parts[0] == FIGURES.name and target.suffix != ".html"
        job = self.jobs.get(target.with_suffix(".pdf") if is_figure else target)
        if job is None:
            remedy = (
                suggest(target, map(str, self.jobs)) if self.jobs else "Check the study's name."
            )
            raise FedassayError(f"No study makes {target}. {remedy}")
        return job
