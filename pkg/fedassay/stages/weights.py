"""The weights stage."""

from pathlib import Path
from typing import Any

from fedassay.analysis.results import RESULTS_FORMAT
from fedassay.analysis.runs import Arm
from fedassay.files import digest, link, write_json
from fedassay.models.card import Card


def weights(arms: list[Arm], output: Path) -> None:
    """Link each run's final weights beside `output`, which says how to prepare records for them."""
    alike: dict[str, dict[str, Any]] = {}
    output.parent.mkdir(parents=True, exist_ok=True)
    for arm in arms:
        for name, records in arm.records.items():
            file = output.with_name(f"{name}.safetensors")
            file.unlink(missing_ok=True)
            link(records["federated"].with_suffix(".safetensors"), file)
            card = Card.of_weights(file)
            assert card
            entry = alike.setdefault(digest(card.inputs), {"runs": [], **card.inputs})
            entry["runs"].append(name)
    write_json(output, {"format": RESULTS_FORMAT, "inputs": list(alike.values())})
