"""A frozen backbone's features, computed once and stored as a data set of their own."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import interpolate

from fedassay.data.dataset import INPUTS, Dataset, finish_dataset
from fedassay.data.raw import standardise, stratified_choice
from fedassay.errors import FedassayError
from fedassay.files import atomic
from fedassay.models.pretrained import load_pretrained
from fedassay.progress import Progress
from fedassay.randomness import Streams
from fedassay.study.sections.model import Model

BATCH = 16
MOST_WITHHELD = 1000


def embed(dataset: Dataset, model: Model, weights: Path, destination: Path) -> None:
    features = _features(dataset, model, weights)
    info = replace(dataset.info, mean=None, std=None, crop=None, notes=list(dataset.info.notes))
    info.description += f"; frozen features of {model.backbone}"
    kept = np.ones(len(features), bool)
    if model.components:
        withheld = _withheld(dataset, model.components, features.shape[1])
        features, kept[withheld] = (
            _principal_components(features, withheld, model.components),
            False,
        )
        info.description += (
            f", reduced to {model.components} components fitted on {len(withheld):,} of the "
            "training records, which no client holds"
        )
    else:
        names = [str(n) for n in range(features.shape[1])]
        features, info.features = standardise(features, ~dataset.is_test, names)
    columns = {
        name: getattr(dataset, name)[kept] for name in ("labels", "is_test", "sites", "patients")
    }
    with atomic(destination) as scratch:
        scratch.mkdir()
        features[kept].tofile(scratch / INPUTS)
        finish_dataset(scratch, features[kept].shape, features.dtype, info, **columns)


@torch.inference_mode()
def _features(dataset: Dataset, model: Model, weights: Path) -> np.ndarray:
    images = dataset.inputs
    if images.ndim != 4 or images.shape[1] not in (1, 3) or images.dtype != np.uint8:
        raise FedassayError(
            "model.backbone: takes grey or RGB images stored as uint8, and these records are "
            f"{images.dtype} of shape {images.shape[1:]}. Remove the backbone, or convert them."
        )
    backbone = load_pretrained(weights, 0).eval().to(memory_format=torch.channels_last)
    config = backbone.pretrained_cfg
    size = model.backbone_size or config["input_size"][-1]
    mean, std = (255 * torch.tensor(config[key]).view(3, 1, 1) for key in ("mean", "std"))
    progress, parts = Progress(f"features of {model.backbone}", len(images), "record"), []
    for batch in torch.from_numpy(images).split(BATCH):
        resized = interpolate(batch.float(), (size, size), mode="bilinear", antialias=True)
        parts.append(
            backbone(((resized - mean) / std).contiguous(memory_format=torch.channels_last))
        )
        progress.update(min(len(parts) * BATCH, len(images)))
    return torch.cat(parts).numpy()


def _withheld(dataset: Dataset, components: int, width: int) -> np.ndarray:
    """Rows to fit on. Fitted on clients' records, the projection would leak outside any ε."""
    rows = dataset.train_rows
    count = min(MOST_WITHHELD, len(rows) // 10)
    if components > (most := min(count - 1, width)):
        raise FedassayError(f"model.components: these data give at most {most}. Lower it.")
    return rows[stratified_choice(dataset.labels[rows], count, Streams(0).generator("components"))]


def _principal_components(features: np.ndarray, fit_on: np.ndarray, components: int) -> np.ndarray:
    """Standardise, project, and scale to a deviation of 1 over all components."""
    from sklearn.decomposition import PCA
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    project = make_pipeline(StandardScaler(), PCA(components, svd_solver="full"))
    projected = project.fit(features[fit_on]).transform(features)
    return (projected / projected[fit_on].std()).astype(np.float32)
