"""Fetch one pretrained model."""

import sys
from pathlib import Path

from fedassay.data.download import download_weights
from fedassay.workflow.script import plain_errors

with plain_errors():
    download_weights(sys.argv[1], Path(sys.argv[2]))
