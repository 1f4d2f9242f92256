"""The model that a study names, checked against its data."""

from pathlib import Path

import torch
from torch import Tensor, nn

from fedassay.engine.flat import seeded
from fedassay.errors import FedassayError
from fedassay.models import networks
from fedassay.models.pretrained import load_pretrained
from fedassay.plugins import Plugin, is_plugin
from fedassay.study.sections.model import Model


def build_model(
    model: Model, sample: Tensor, classes: int, seed: int, folder: Path, weights: Path | None = None
) -> nn.Module:
    """`sample` is two records, from which a layer may set itself up: under privacy, blanks."""
    shape = tuple(sample.shape[1:])
    with seeded(seed):
        module = _construct(model, shape, classes, folder, weights)
        if not isinstance(module, nn.Module):
            raise FedassayError(
                f"model.name: {model.name} returned a {type(module).__name__}. Return an nn.Module."
            )
        try:
            # This also gives lazy layers their shapes.
            with torch.no_grad():
                output = module.eval()(sample)
        except (RuntimeError, ValueError) as error:
            raise FedassayError(
                f"model.name: {model.name} cannot take records of shape {shape} ({error}). "
                "Choose a model that fits them, or change data.image_size."
            ) from None
    if (found := tuple(getattr(output, "shape", ()))) != (2, classes):
        raise FedassayError(
            f"model.name: {model.name} gives shape {found} for 2 records. It must give a tensor "
            f"with one logit for each class: (2, {classes})."
        )
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise FedassayError(f"model.name: {model.name} has no parameter to train. Unfreeze one.")
    return module.train()


def _construct(
    model: Model, shape: tuple[int, ...], classes: int, folder: Path, weights: Path | None
) -> object:
    if is_plugin(model.name):
        return Plugin.find(model.name, folder).load(model.options, "shape", "classes")(
            shape, classes
        )
    if model.name in ("linear", "mlp"):
        return networks.mlp(shape, classes, model.hidden if model.name == "mlp" else ())
    if len(shape) != 3:
        raise FedassayError(
            f"model.name: {model.name} takes images, and these records are {shape[0]} features. "
            "Use linear or mlp."
        )
    if model.name == "cnn":
        return networks.cnn(shape, classes, model.channels)
    if weights:
        return load_pretrained(weights, classes, shape[0])
    if model.name == "resnet50":
        import timm

        return timm.create_model("resnet50", num_classes=classes, in_chans=shape[0])
    return getattr(networks, model.name)(shape, classes)
