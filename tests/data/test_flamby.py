"""Against stand-ins that have the interface of FLamby's dataset modules."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from fedassay.errors import FedassayError


@pytest.fixture
def flamby(load, monkeypatch):
    monkeypatch.setitem(vars(np), "NaN", np.nan)

    def flamby(dataset, fed_class, **keys):
        module = fed_class and SimpleNamespace(NUM_CLIENTS=2, FedClass=fed_class)
        monkeypatch.setitem(sys.modules, f"flamby.datasets.{dataset}", module)
        return load(source="flamby", dataset=dataset, path=".", **keys)

    return flamby


def test_heart_samples_keep_their_centre_and_split(flamby):
    def heart(center, train, data_path):
        return [(torch.tensor([center, train, n * 1.0]), torch.tensor([n * 1.0])) for n in (0, 1)]

    dataset = flamby("fed_heart_disease", heart)
    expected = np.column_stack([dataset.sites, ~dataset.is_test, dataset.labels])
    assert len(expected) == 8 and np.array_equal(dataset.inputs, expected)


def test_isic_images_are_read_without_flambys_augmentation(flamby):
    class Isic(list):
        def __init__(self, center, train, data_path):
            super().__init__([None])
            self.targets, self.image_paths = (
                [center + 2 * train],
                [f"{data_path}/{center}{train}.png"],
            )
            Image.new("L", (30, 20), 10 * self.targets[0]).save(Path(self.image_paths[0]))

    dataset = flamby("fed_isic2019", Isic, image_size=8)
    assert dataset.labels.tolist() == [0, 1, 2, 3] and dataset.test_rows.tolist() == [0, 1]
    assert dataset.inputs[:, 0, 0, 0].tolist() == [0, 10, 20, 30]


def test_without_flamby_the_error_offers_the_built_in_source(flamby):
    with pytest.raises(FedassayError, match="use source: fed_isic2019"):
        flamby("fed_isic2019", None)


@pytest.mark.parametrize(
    ("error", "remedy"), [(KeyError, "Name the folder"), (AttributeError, "albumentations 1.3.1")]
)
def test_flambys_own_errors_get_a_remedy(flamby, error, remedy):
    def broken(**arguments):
        raise error("Flip")

    with pytest.raises(FedassayError, match=remedy):
        flamby("fed_isic2019", broken)
