"""Gather the final weights."""

from fedassay.analysis.provenance import collect_weights
from fedassay.workflow.script import run_job

run_job(collect_weights)
