"""What every script does around its one call: read its job, log, and report errors plainly."""

import gc
import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fedassay.errors import FedassayError
from fedassay.files import read_json
from fedassay.imports import script_digest
from fedassay.plugins import plain_message
from fedassay.workflow.jobs import retire_others

PREFIX = "fedassay: "
ERROR_PREFIX = f"{PREFIX}error: "

log = logging.getLogger("fedassay")


@contextmanager
def plain_errors(study: str | None = None) -> Iterator[None]:
    """Bad input ends in one message. Only a fault of fedassay's own shows a traceback."""
    if not log.handlers:
        handler = logging.StreamHandler(sys.stdout)
        handler.setFormatter(logging.Formatter(f"{PREFIX}%(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.INFO)
        log.propagate = False
    try:
        yield
    except Exception as error:
        message = plain_message(error)
        if message is None:
            raise
        sys.exit(f"{ERROR_PREFIX}{f'{study}: ' if study else ''}{' '.join(message.splitlines())}")


def run_job(work: Callable[[dict[str, Any], Path], None]) -> None:
    """For `script.py JOB OUTPUT`."""
    script, file, output = map(Path, sys.argv[:3])
    job = read_json(file)
    with plain_errors(job.get("study")):
        if script_digest(script) != job["code"]:
            raise FedassayError("fedassay's code changed while the workflow ran. Start it again.")
        work(job, output)
        retire_others(file)
    # Python would spend up to half a second on collecting garbage as it exits.
    gc.freeze()
