"""Train a group of phases: `train.py JOB OUTPUT RANKS DEVICE`, once for each rank."""

import sys
from functools import partial

from fedassay.workflow.ranks import joined
from fedassay.workflow.script import plain_errors, run_job
from fedassay.workflow.training import train_job

with plain_errors(), joined(int(sys.argv[3])) as ranks:
    run_job(partial(train_job, device=sys.argv[4], ranks=ranks))
