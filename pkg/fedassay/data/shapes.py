"""Which records are images."""

from fedassay.errors import FedassayError


def require_images(shape: tuple[int, ...]) -> None:
    if len(shape) != 4:
        raise FedassayError(
            f"data.augment: changes images, and these records are {shape[1]} features. Remove it."
        )
