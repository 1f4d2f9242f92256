"""One call of Snakemake: its configuration, and the plans of the studies that it asks for."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from fedassay.errors import FedassayError, suggest
from fedassay.study.load import load_study
from fedassay.study.sections.training import Resources
from fedassay.study.study import Study
from fedassay.workflow.config import read_config
from fedassay.workflow.fingerprints import templates_digest
from fedassay.workflow.jobs import Job, write_jobs
from fedassay.workflow.paths import FIGURES, RESULTS, ROOT
from fedassay.workflow.plan import Plan
from fedassay.workflow.script import log
from fedassay.workflow.software import Software

INDEX = FIGURES / "index.html"


def find_data_dir(name: str | None) -> Path | None:
    if name and not Path(name).expanduser().is_dir():
        raise FedassayError(f"data_dir: {name} is not a folder. Name one that exists.")
    return Path(name).expanduser().resolve() if name else None


class Session:
    """`figures/all` is the user's study, or else the shipped ones of the chosen scale. A study is
    planned only when a target needs it, so one of another scale can be named too."""

    def __init__(
        self, config: dict[str, Any], on_cluster: bool = False, methods: Iterable[str] = ()
    ) -> None:
        self.config = read_config(config, on_cluster)
        self.software = Software.chosen(self.config, methods)
        self.plans: dict[str, Plan] = {}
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
        return [str(path) for name in self._ready for path in self._targets(name)] + [str(INDEX)]

    def resources(self, name: str) -> Resources:
        """What a study asks for. It is no part of any job, so more memory retrains nothing."""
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

    def _plan(self, name: str) -> Plan:
        if name not in self.plans:
            study, data_dir = self._study(name), find_data_dir(self.config.data_dir)
            scale = None if self.config.study else study.folder.name
            self.plans[name] = Plan(study, data_dir, scale, self.config.fresh, self.software.pins)
        return self.plans[name]

    def _targets(self, name: str) -> dict[Path, Job]:
        if name not in self._jobs:
            self._jobs[name] = self._plan(name).targets
            write_jobs(self._jobs[name].values())
        return self._jobs[name]

    @cached_property
    def _ready(self) -> list[str]:
        """A shipped study whose data must be fetched by hand holds up no other."""
        held = [n for n in self._main if not self.config.study and _lacks_ham10000(self._plan(n))]
        if held:
            log.warning(
                "warning: left out for want of HAM10000, which must be fetched by hand: %s. "
                "Save its files in DIR/ham10000 (see docs/data.md), and add --config data_dir=DIR.",
                ", ".join(held),
            )
        return [name for name in self._main if name not in held]

    @cached_property
    def _index(self) -> Job:
        reports = [self.job(FIGURES / name / "report.html") for name in self._ready]
        settings = {"results": str(RESULTS), "first": self._ready, "templates": templates_digest()}
        index = Job("index", "index", settings, reports, target=INDEX)
        write_jobs([index])
        return index


def _lacks_ham10000(plan: Plan) -> bool:
    settings = (cell.settings for cell in plan.study.cells)
    return any(one.data.source == "ham10000" and not plan.files(one) for one in settings)
