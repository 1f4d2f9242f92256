"""Running Snakemake in the current folder, showing only what the jobs have to say."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from fedassay.errors import FedassayError
from fedassay.progress import INTERVAL_SECONDS
from fedassay.workflow.paths import ROOT
from fedassay.workflow.script import ERROR_PREFIX, PREFIX

# As `-m snakemake`, without collecting garbage all through its imports and again at its exit.
_SNAKEMAKE = (
    "import atexit, gc; gc.set_threshold(100_000); atexit.register(gc.freeze); "
    "from snakemake.cli import main; main()"
)


def launch(targets: Sequence[str], config: dict[str, Any], cores: int | None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        config_file = Path(scratch, "config.json")
        config_file.write_text(json.dumps(config))
        command = [sys.executable, "-P", "-c", _SNAKEMAKE, *targets]
        command += ["--snakefile", str(ROOT / "Snakefile"), "--configfile", str(config_file)]
        command += ["--workflow-profile", str(ROOT / "profiles" / "default")]
        command += [
            "--cores",
            str(cores or "all"),
            *["--forcerun", "preprocess", "train"] * config["fresh"],
        ]
        with subprocess.Popen(
            command,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as snakemake:
            errors, tail = _relay(snakemake.stdout or [])
    if snakemake.returncode:
        raise FedassayError(errors[0] if errors else f"the workflow failed:\n{''.join(tail)}")


def _relay(lines: Iterable[str]) -> tuple[list[str], deque[str]]:
    errors, tail, shown = [], deque[str](maxlen=60), time.monotonic()
    for line in lines:
        tail.append(line)
        if line.startswith(ERROR_PREFIX):
            errors.append(line.removeprefix(ERROR_PREFIX).strip())
        elif line.startswith(PREFIX):
            print(line.removeprefix(PREFIX), end="", flush=True)
        elif re.match(r"\d+ of \d+ steps", line) and time.monotonic() - shown > INTERVAL_SECONDS:
            print(line, end="", flush=True)
            shown = time.monotonic()
    return errors, tail
