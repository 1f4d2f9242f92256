"""Each augmented image is one that torchvision's operations can make."""

import itertools

import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as tv

from fedassay.data.augment import augment
from fedassay.errors import FedassayError


def images(height, width, channels=3, count=40):
    generator = torch.Generator().manual_seed(0)
    return 60 + 100 * torch.rand(count, channels, height, width, generator=generator)


def matches(found, candidates):
    """For each image, which candidate batch holds it."""
    errors = torch.stack([(found - other).abs().amax((1, 2, 3)) for other in candidates])
    assert errors.amin(0).max() < 0.01
    return errors.argmin(0).tolist()


class Draws:
    """Fixed shares of the ranges of the rotation, brightness, contrast and hue."""

    def __init__(self, turn=0.5, *jitter):
        self.shares = [0.5] * 4 + [turn, *(jitter or [0.5] * 3)]

    def random(self, shape):
        return np.tile(self.shares, (shape[0], 1))


def test_each_image_is_flipped_by_its_own_draw():
    batch = images(6, 9)
    found = augment(batch, np.random.default_rng(0), ["hflip", "vflip"])
    flips = [batch, tv.hflip(batch), tv.vflip(batch), tv.hflip(tv.vflip(batch))]
    assert set(matches(found, flips)) == {0, 1, 2, 3}
    assert set(matches(augment(batch, np.random.default_rng(0), ["hflip"]), flips)) == {0, 1}


@pytest.mark.parametrize(("crop", "padding", "size"), [(None, 2, 16), (12, 0, 12), (13, 0, 13)])
def test_crops(crop, padding, size):
    batch = images(16, 16)
    padded = tv.pad(batch, [padding])
    corners = itertools.product(range(padded.shape[-1] - size + 1), repeat=2)
    crops = [tv.crop(padded, top, left, size, size) for top, left in corners]
    assert len(set(matches(augment(batch, np.random.default_rng(0), ["crop"], crop), crops))) > 8


def test_without_a_random_crop_the_centre_is_kept():
    batch = images(16, 16)
    found = augment(batch, np.random.default_rng(0), [], 12)
    torch.testing.assert_close(found, tv.center_crop(batch, [12]), atol=0.01, rtol=0)


@pytest.mark.parametrize(("share", "degrees"), [(1, 20), (0.25, -10)])
def test_rotation(share, degrees):
    batch = images(12, 18)
    expected = tv.rotate(batch, degrees, tv.InterpolationMode.BILINEAR)
    torch.testing.assert_close(
        augment(batch, Draws(share), ["rotate"]), expected, atol=0.01, rtol=0
    )


def test_brightness_and_contrast():
    batch = images(8, 8, channels=1)
    expected = 255 * tv.adjust_contrast(tv.adjust_brightness(batch / 255, 1.1), 0.9)
    found = augment(batch, Draws(0.5, 1, 0, 0.5), ["jitter"])
    torch.testing.assert_close(found, expected, atol=0.01, rtol=0)


def test_hue_turns_about_as_far_as_torchvisions():
    skin = torch.tensor([195.0, 139, 145]).view(1, 3, 1, 1)
    found = augment(skin, Draws(0.5, 0.5, 0.5, 1), ["jitter"])
    turned = [255 * tv.adjust_hue(skin / 255, hue) for hue in (-0.2, -0.1, 0, 0.1, 0.2)]
    # The two colour spaces hold different things constant, so brightness is set aside.
    errors = [float((found - other).std()) for other in turned]
    assert np.argmin(errors) in (1, 3)
    assert tv.rgb_to_grayscale(found).item() == pytest.approx(156.4, abs=0.1)


def test_no_image_depends_on_another():
    batch, steps = images(8, 8), ["crop", "hflip", "rotate", "jitter"]
    changed = torch.cat([batch[:1], 255 - batch[1:]])
    first, second = (augment(b, np.random.default_rng(0), steps) for b in (batch, changed))
    assert torch.equal(first[0], second[0])


def test_an_empty_poisson_batch_has_the_shape_of_a_full_one():
    found = augment(images(16, 16, count=0), np.random.default_rng(0), ["crop"], 12)
    assert found.shape == (0, 3, 12, 12)


def test_features_are_refused():
    with pytest.raises(FedassayError, match="changes images"):
        augment(torch.zeros(2, 5), np.random.default_rng(0), ["hflip"])
