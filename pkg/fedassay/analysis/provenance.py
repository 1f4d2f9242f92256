"""`study.json` and the final weights: what a result folder holds besides its tables."""

import shutil
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fedassay.analysis.results import RESULTS_FORMAT
from fedassay.analysis.runs import runs_of
from fedassay.data.dataset import open_dataset
from fedassay.files import atomic, write_json
from fedassay.study.assumptions import broken_assumptions
from fedassay.study.settings import Settings

PACKAGES = ("fedassay", "torch", "numpy", "opacus", "dp-accounting", "scikit-learn", "lightgbm")


def describe_study(job: dict[str, Any]) -> dict[str, Any]:
    cells, runs = [], []
    for number, cell in enumerate(job["cells"]):
        dataset = open_dataset(Path(cell["dataset"]))
        data = {
            name: getattr(dataset.info, name) for name in ("description", "notes", "class_names")
        }
        data["sha256"] = dataset.digest
        settings = Settings.model_validate(cell["settings"])
        names = settings.client_names(dataset.info.site_names)
        found = {
            "data": data,
            "clients": names,
            "warnings": broken_assumptions(settings, len(names)),
        }
        cells.append({"swept": cell["swept"], "settings": cell["settings"], **found})
        runs += [{"run": run["run"], "seed": run["seed"], "cell": number} for run in cell["runs"]]
    return {
        "format": RESULTS_FORMAT,
        **job["about"],
        "cells": cells,
        "runs": runs,
        "versions": {package: version(package) for package in PACKAGES},
    }


def collect_weights(job: dict[str, Any], destination: Path) -> None:
    """Each run's weights, with `inputs.json`, which says how to prepare records for them."""
    runs_by_dataset: dict[Path, list[str]] = {}
    with atomic(destination) as scratch:
        scratch.mkdir()
        for run in runs_of(job):
            weights = run.records["federated"].with_suffix(".safetensors")
            shutil.copyfile(weights, scratch / f"{run.name}.safetensors")
            runs_by_dataset.setdefault(run.dataset, []).append(run.name)
        inputs = [
            {"runs": names, **asdict(open_dataset(dataset).info)}
            for dataset, names in runs_by_dataset.items()
        ]
        write_json(scratch / "inputs.json", {"format": RESULTS_FORMAT, "inputs": inputs})
