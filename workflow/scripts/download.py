"""Fetch one file of a published data set."""

import os
import sys
from pathlib import Path

from fedassay.data.download import download
from fedassay.workflow.script import plain_errors

with plain_errors():
    download(sys.argv[1], Path(sys.argv[2]), os.environ.get("FEDASSAY_MIRROR"))
