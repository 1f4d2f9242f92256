"""FedAvg as a user's defence, which in round 3 does what a file in the working folder says."""

import os
import time
from pathlib import Path

import torch

from fedassay.engine.hooks import Decision, weighted_mean


def mean(updates, context):
    if context.round == 3 and Path("fail").exists() and os.environ.get("PMI_RANK") == "1":
        raise ValueError("rank 1 gives up")
    if context.round == 3 and Path("hold").exists():
        Path("held").touch()
        while Path("hold").exists():
            time.sleep(0.1)
    accepted = torch.ones(len(updates), dtype=torch.bool)
    return Decision(update=weighted_mean(updates, context.sizes, accepted), accepted=accepted)
