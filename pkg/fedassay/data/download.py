"""Fetching published files and pretrained weights."""

import logging
import os
import shutil
import time
from pathlib import Path

import numpy as np

from fedassay.data.catalogue import PUBLISHED, REMOTES, REPACKED
from fedassay.errors import FedassayError
from fedassay.files import atomic, file_digest

PAUSES = (1, 2)
"""Seconds before each further attempt."""

log = logging.getLogger(__name__)


def download(name: str, destination: Path, mirror: str | None = None) -> None:
    """Fetch one file of the catalogue. `mirror` is a server laid out like a data folder."""
    remote = REMOTES[name]
    with atomic(destination) as scratch:
        if remote.url is None:
            _export_bundled(scratch)
        else:
            _fetch(name, f"{mirror.rstrip('/')}/{name}" if mirror else remote.url, scratch)


def _fetch(name: str, url: str, path: Path) -> None:
    import pooch

    md5 = REMOTES[name].md5
    source = next(source for source in PUBLISHED.values() if name in source.files)
    log.info("Fetching %s (%s) from %s", source.title, source.terms, url)
    pooch.get_logger().setLevel("WARNING")
    for pause in (*PAUSES, None):
        try:
            pooch.retrieve(url, md5 and f"md5:{md5}", path.name, path.parent)
            return
        except (OSError, ValueError) as error:
            if pause is None:
                cause = "its checksum is wrong" if "known hash" in str(error) else error
                raise FedassayError(f"Could not fetch {url}: {cause}. {_by_hand(name)}") from None
            time.sleep(pause)


def verify(name: str, path: Path) -> None:
    remote = REMOTES.get(name)
    if not remote or not remote.md5:
        return
    if (found := file_digest(path, "md5")) not in (remote.md5, REPACKED.get(name)):
        raise FedassayError(
            f"{path} is truncated or altered: its MD5 is {found}. Delete it to have it fetched "
            f"again. {_by_hand(name)}"
        )


def _by_hand(name: str) -> str:
    remote = REMOTES[name]
    checksum = f" (MD5 {remote.md5})" if remote.md5 else ""
    return (
        f"To supply it by hand, save {remote.url}{checksum} as DIR/{name}, and pass "
        "--data-dir DIR (with snakemake, --config data_dir=DIR)."
    )


def _export_bundled(path: Path) -> None:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{path.stem}")()
    inputs = (
        {"images": bunch.images.astype(np.uint8)} if "images" in bunch else {"features": bunch.data}
    )
    np.savez(path, labels=bunch.target, class_names=bunch.target_names.astype(str), **inputs)


def download_weights(repository: str, destination: Path) -> None:
    """Fetch a timm model from the Hugging Face Hub."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    with atomic(destination) as scratch:
        for file in ("config.json", "model.safetensors"):
            try:
                hf_hub_download(repository, file, local_dir=scratch)
            except Exception as error:
                raise FedassayError(
                    f"model: '{repository}' is no folder, and its {file} could not be fetched from "
                    f"the Hugging Face Hub ({type(error).__name__}). Check the name, such as "
                    "timm/resnet18.a1_in1k, or name a folder with config.json and "
                    "model.safetensors."
                ) from None
        # The client's bookkeeping is no part of the model.
        shutil.rmtree(scratch / ".cache", ignore_errors=True)
