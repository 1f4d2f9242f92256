"""Train a group of phases."""

from fedassay.workflow.script import run_job
from fedassay.workflow.training import train_group

run_job(train_group)
