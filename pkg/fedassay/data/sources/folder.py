"""A user's tree of images: `site/class/image` or `class/image`, with `train` and `test` folders
at any level."""

from pathlib import Path

import numpy as np

from fedassay.data.dataset import Info
from fedassay.data.images import ImageFiles
from fedassay.data.raw import SPLIT_NAMES, Raw, Request, draw_split
from fedassay.errors import FedassayError, listed
from fedassay.files import visible_files
from fedassay.names import encode_names, fold

IMAGE_SIZE = 64
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif", ".pgm", ".ppm"}
NOTE_SUFFIXES = {
    "",
    ".txt",
    ".md",
    ".csv",
    ".json",
    ".xml",
    ".xlsx",
    ".pdf",
    ".db",
    ".ini",
    ".yaml",
}
_LAYOUT = "Lay images out as site/class/image or class/image, all alike."


def read_folder(request: Request) -> Raw:
    root = request.files["path"]
    files = visible_files(root)
    paths = [path for path in files if path.suffix.lower() not in NOTE_SUFFIXES]
    if not paths or not root.is_dir():
        raise FedassayError(f"data.path: {root} is no folder of images. {_LAYOUT}")
    places = [_place(path, root) for path in paths]
    for path, (names, split) in zip(paths, places, strict=True):
        if path.suffix.lower() not in IMAGE_SUFFIXES:
            raise FedassayError(
                f"{path} is no image that can be read. Convert it to PNG, or move it."
            )
        if len(names) not in (1, 2) or len(split) > 1:
            raise FedassayError(f"{path} is too deep or too shallow. {_LAYOUT}")
        if (len(names), len(split)) != (len(places[0][0]), len(places[0][1])):
            raise FedassayError(f"{path} is laid out unlike {paths[0]}. {_LAYOUT}")
    labels, class_names = encode_names(names[-1] for names, _ in places)
    size = request.data.image_size or IMAGE_SIZE
    info, sites = Info(f"{root.resolve().name}, {size}×{size}", class_names), None
    if others := [path.relative_to(root) for path in files if path.suffix.lower() in NOTE_SUFFIXES]:
        info.notes.append(f"Files that are no images are left out: {listed(others, 3)}.")
    if len(places[0][0]) == 2:
        sites, info.site_names = encode_names(names[0] for names, _ in places)
    given = np.array([part for _, split in places for part in split])
    parts = given if len(given) else draw_split(request.data, labels, sites)
    return Raw(ImageFiles(paths, size), labels, parts, info, sites)


def _place(path: Path, root: Path) -> tuple[list[str], list[int]]:
    folders = path.relative_to(root).parent.parts
    return (
        [name for name in folders if fold(name) not in SPLIT_NAMES],
        [SPLIT_NAMES[fold(name)] for name in folders if fold(name) in SPLIT_NAMES],
    )
