"""Perform one job, by calling its function in `fedassay.stages`."""

import sys

from fedassay.workflow import warm

if warm.can_take(sys.argv[1:]):
    sys.exit(warm.hand_over(sys.argv[1:]))

from fedassay.workflow.script import main

main(*sys.argv[1:])
