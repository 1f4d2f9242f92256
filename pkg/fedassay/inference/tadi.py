"""TADI's stages after the shadow runs: features, fit and score."""

import pickle
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedassay.files import atomic
from fedassay.inference.features import Observations
from fedassay.record import load_record
from fedassay.study.classes import class_index
from fedassay.study.sections.privacy import Inference


def read_observations(
    runs: Sequence[tuple[Path, int]], inference: Inference, class_names: Sequence[str]
) -> Observations:
    """`runs` gives each run's record and seed."""
    sensitive = class_index("inference.sensitive_class", inference.sensitive_class, class_names)
    return Observations.join(
        [
            Observations.of_run(load_record(path)["observed"], sensitive, inference, number, seed)
            for number, (path, seed) in enumerate(runs)
        ]
    )


def save_stage(value: object, path: Path) -> None:
    """Pickles pass between the stages of one workflow only, and are rebuilt when code changes."""
    with atomic(path) as scratch:
        scratch.write_bytes(pickle.dumps(value))


def load_stage(path: Path) -> Any:
    return pickle.loads(path.read_bytes())
