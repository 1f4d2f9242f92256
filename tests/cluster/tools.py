"""Running the workflow and its scripts as a user does, in a folder of the test's own."""

import fcntl
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
MPIEXEC = Path(sys.executable).with_name("mpiexec")
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"]
STUDY = """
data: {source: digits}
clients: {count: 4}
model: {name: mlp, hidden: [8]}
training: {rounds: 4, optimizer: adam, optimizer_state: keep}
defence: {name: "faulty.py:mean"}
figures: [accuracy]
seeds: [0]
"""


def environment(**changes):
    return os.environ | {"PYTHONPATH": str(ROOT / "pkg"), "OMP_NUM_THREADS": "1"} | changes


def run(command, folder, succeeds=True, **changes):
    """Its output. The timeout turns a hang into a failure."""
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment(**changes),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=600,
    )
    assert (done.returncode == 0) == succeeds, done.stdout
    return done.stdout


@contextmanager
def killed_afterwards(command, folder, **changes):
    """SIGKILL reaches the workflow and its jobs at once, as a power cut would."""
    with (Path(folder) / "killed.log").open("w") as log:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment(**changes),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        wait_for_jobs_to_die(folder)


def wait_for_jobs_to_die(folder):
    """A killed process keeps its locks for a moment after its launcher has gone."""
    for marker in folder.glob("results/_store/*/state"):
        with marker.open() as file:
            fcntl.lockf(file, fcntl.LOCK_SH)
