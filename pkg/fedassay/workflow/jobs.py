"""A job is one JSON file that holds all that a script needs, named by its own digest.

The digest covers the settings, the code that the script imports and the jobs upstream. So a job
reruns exactly when one of those changes, whatever the files' times say, and editing a study
cannot disturb a workflow that is already running.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from fedassay.files import digest, read_json, write_quickly
from fedassay.imports import script_digest
from fedassay.workflow.paths import JOBS, SCRIPTS, WORK


@dataclass(frozen=True)
class Job:
    script: str
    label: str
    settings: dict[str, Any]
    upstream: list["Job"] = field(default_factory=list)
    downloads: list[Path] = field(default_factory=list)
    target: Path | None = None
    """The output, where users know it by name. Otherwise it is named by the digest too."""

    @cached_property
    def document(self) -> dict[str, Any]:
        needs = [*self.downloads, *(job.output for job in self.upstream)]
        return self.settings | {
            "code": script_digest(SCRIPTS / f"{self.script}.py"),
            "upstream": sorted({job.key for job in self.upstream}),
            "needs": sorted(set(map(str, needs))),
        }

    @cached_property
    def key(self) -> str:
        return f"{self.label}.{digest(self.document)[:12]}"

    @cached_property
    def file(self) -> Path:
        if self.target:
            return JOBS / self.target / f"{self.key}.json"
        return job_file(self.script, self.key)

    @cached_property
    def output(self) -> Path:
        return self.target or WORK / self.script / self.key


def job_file(script: str, key: str) -> Path:
    return JOBS / script / f"{key}.json"


def write_jobs(jobs: Iterable[Job]) -> None:
    """Write these jobs' files and those of all upstream, where they are missing."""
    waiting, seen = list(jobs), set()
    while waiting:
        job = waiting.pop()
        if job.file not in seen:
            seen.add(job.file)
            waiting += job.upstream
            if not (job.file.exists() and job.file.stat().st_size):
                write_quickly(job.file, json.dumps(job.document))


def needs(file: Path) -> list[str]:
    return read_json(file)["needs"]


def retire_others(file: Path) -> None:
    """Delete earlier jobs for the same named output. If the study goes back to one of them, its
    file is then new again, and Snakemake rebuilds the output even without its metadata."""
    if file.parent.parent != JOBS:
        for other in set(file.parent.glob("*.json")) - {file}:
            other.unlink(missing_ok=True)
