"""The describe stage."""

import logging
from pathlib import Path
from typing import Any

import numpy as np

from fedassay.analysis.results import RESULTS_FORMAT
from fedassay.analysis.runs import Arm
from fedassay.data.dataset import open_dataset
from fedassay.files import write_json
from fedassay.stages.training import data_digest
from fedassay.study.assumptions import broken_assumptions

log = logging.getLogger(__name__)


def describe(about: dict[str, Any], arms: list[Arm], output: Path) -> None:
    """Write all of `study.json` that tables and figures read: the resolved study and its data."""
    cells = [_cell(arm) for arm in arms]
    for warning in dict.fromkeys(text for cell in cells for text in cell["warnings"]):
        log.warning("warning: %s: %s", about["name"], warning)
    runs = [
        {"run": name, "seed": seed, "cell": number}
        for number, arm in enumerate(arms)
        for name, seed in arm.seeds.items()
    ]
    write_json(output, {"format": RESULTS_FORMAT} | about | {"cells": cells, "runs": runs})


def _cell(arm: Arm) -> dict[str, Any]:
    dataset, settings = open_dataset(arm.dataset), arm.settings
    data = {name: getattr(dataset.info, name) for name in ("description", "notes", "class_names")}
    counts = np.bincount(dataset.labels[dataset.test_rows], minlength=dataset.classes).tolist()
    names = settings.client_names(dataset.info.site_names)
    return {
        "swept": arm.swept,
        "settings": settings.resolved(),
        "data": data | {"test_counts": counts, "sha256": data_digest(settings, dataset)},
        "clients": names,
        "warnings": broken_assumptions(settings, len(names)),
    }
