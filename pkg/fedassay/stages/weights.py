"""The weights stage."""

from dataclasses import asdict
from pathlib import Path

from fedassay.analysis.results import RESULTS_FORMAT
from fedassay.analysis.runs import Arm
from fedassay.data.dataset import open_dataset
from fedassay.files import link, write_json


def weights(arms: list[Arm], output: Path) -> None:
    """Link each run's final weights beside `output`, which says how to prepare records for them."""
    runs_by_dataset: dict[Path, list[str]] = {}
    output.parent.mkdir(parents=True, exist_ok=True)
    for arm in arms:
        for name, records in arm.records.items():
            file = output.with_name(f"{name}.safetensors")
            file.unlink(missing_ok=True)
            link(records["federated"].with_suffix(".safetensors"), file)
            runs_by_dataset.setdefault(arm.dataset, []).append(name)
    inputs = [
        {"runs": names, **asdict(open_dataset(dataset).info)}
        for dataset, names in runs_by_dataset.items()
    ]
    write_json(output, {"format": RESULTS_FORMAT, "inputs": inputs})
