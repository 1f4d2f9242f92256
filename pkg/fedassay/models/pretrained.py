"""Pretrained timm models, from a folder that holds `config.json` and `model.safetensors`."""

from pathlib import Path
from typing import Any

from fedassay.errors import FedassayError


def load_pretrained(folder: Path, classes: int, channels: int = 3) -> Any:
    """The model with a new head for `classes`, or with none if that is 0."""
    import timm

    try:
        model: Any = timm.create_model(
            f"local-dir:{folder.resolve()}", pretrained=True, in_chans=channels
        )
    except Exception as error:
        raise FedassayError(
            f"model: {folder} holds no timm model ({str(error).splitlines()[0]}). It needs the "
            "config.json and model.safetensors of one."
        ) from None
    # timm keeps the old head whenever the number of classes happens to match.
    model.reset_classifier(classes)
    return model
