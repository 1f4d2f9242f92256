"""Arrays whose training and test parts disagree."""

import numpy as np
import pytest

from fedassay.data.sources.arrays import from_arrays
from fedassay.errors import FedassayError
from fedassay.study.sections.data import Data

PIXELS = np.random.default_rng(0).integers(256, size=(30, 4, 4)).astype(np.uint8)
LABELS = np.arange(30) % 3


def read(**changed):
    arrays = {"train_images": PIXELS, "train_labels": LABELS}
    arrays |= {"test_images": PIXELS[:9], "test_labels": LABELS[:9]}
    return from_arrays(arrays | changed, Data(source="npz", path="x.npz"), "x.npz")


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"train_labels": LABELS.astype(str), "test_labels": LABELS[:9] * 1.0}, "one is text"),
        ({"test_images": PIXELS[:9] / 255}, "other scales"),
        ({"train_images": PIXELS / 255, "test_images": PIXELS[:9] * 1.0}, "other scales"),
        ({"test_labels": LABELS[:9] + 1}, "class 3 is in test_labels alone"),
    ],
)
def test_they_are_refused_with_the_cause(changed, message):
    with pytest.raises(FedassayError, match=message):
        read(**changed)


def test_other_types_for_the_same_values_give_the_clean_result():
    raw = read(test_images=PIXELS[:9].astype(np.float32), test_labels=LABELS[:9] * 1.0)
    assert np.array_equal(raw.inputs, read().inputs) and np.array_equal(raw.labels, read().labels)
    assert read(test_labels=LABELS[:9] + 1, class_names=list("abcd")).labels.max() == 3
