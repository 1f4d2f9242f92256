"""What it takes to apply a model's weights to new records. It travels inside the weights' file.

For a private run, every field is public or comes from an accounted release.
"""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open

from fedassay.files import check_format

CARD_FORMAT = 1
_NOT_INPUTS = ("model", "code", "origins", "identity", "seed", "witness")


@dataclass(frozen=True)
class Card:
    class_names: list[str]
    shape: list[int]
    """Of one stored record, which the model sees after any crop."""
    dtype: str
    columns: dict[str, str]
    features: list[dict[str, Any]]
    mean: list[float] | None
    std: list[float] | None
    crop: int | None
    backbone: dict[str, Any] | None
    calibration: dict[str, list[float]] | None
    reading: dict[str, Any]
    """The study's `data` keys that say how a file is read."""
    model: dict[str, Any]
    """The study's `model` section."""
    code: dict[str, str]
    """The text of each of the user's files that build the model."""
    origins: list[str]
    """Digests by which releases from the same records are recognised. They are never released."""
    identity: str
    """The training's. It is never released."""
    seed: int
    """Under which the model was built, and drew whatever its weights' file does not hold."""
    witness: list[float]
    """Its outputs on made-up records, by which a rebuilt model is known to be the same."""
    target: dict[str, Any] | None = None
    """A regression predicts its output times this `std`, plus this `mean`."""

    def as_metadata(self) -> dict[str, str]:
        # One entry, since safetensors writes several in no fixed order.
        return {"fedassay": json.dumps({"format": CARD_FORMAT, **asdict(self)})}

    @classmethod
    def of_weights(cls, path: Path) -> "Card | None":
        """None for weights from a release that kept no card."""
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("fedassay")
        if text is None:
            return None
        fields = json.loads(text)
        check_format(path, fields.pop("format"), CARD_FORMAT)
        return cls(**fields)

    @property
    def inputs(self) -> dict[str, Any]:
        """How records are prepared for the model, and how its logits are read."""
        return {k: v for k, v in asdict(self).items() if k not in _NOT_INPUTS}
