"""Disturb a whole workflow, and compare its tables with an undisturbed one's. Takes minutes.

disturb.py kill [SEED]   SIGKILL at random moments, until a call gets through
disturb.py fill          a tmpfs that is too small and grows after each failure; needs root
"""

import random
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tools import SNAKEMAKE, environment, killed_afterwards, run

STUDY = """
data: {source: digits}
clients: {count: 8}
training: {rounds: 60, optimizer: adam, optimizer_state: keep}
attack: {name: label_flip, clients: 2}
sweep: {defence.name: [mean, pid]}
figures: [accuracy]
seeds: [0, 1]
"""
COMMAND = [*SNAKEMAKE, "figures/all", "--cores", "1", "--config", "study=study.yaml"]
OFTEN = {"FEDASSAY_CHECKPOINT_SECONDS": "0.05"}


def tables(folder):
    files = (folder / "results" / "study").glob("*.csv")
    return {file.name: file.read_bytes() for file in files if file.name != "hardware.csv"}


def finished(folder):
    return {f: f.stat().st_mtime_ns for f in folder.glob("results/_store/*/record.npz")}


def kill(folder, seed=0):
    rng = random.Random(int(seed))
    while True:
        with killed_afterwards(COMMAND, folder, **OFTEN) as workflow:
            with suppress(subprocess.TimeoutExpired):
                workflow.wait(delay := rng.uniform(1, 14))
            status = workflow.returncode
        if status is not None:
            assert status == 0, (folder / "killed.log").read_text()
            return
        yield f"killed after {delay:.1f} s"


def fill(folder):
    def mount(*options):
        subprocess.run(["mount", *options, folder], check=True)

    mount("-t", "tmpfs", "-o", "size=400k", "tmpfs")
    (folder / "study.yaml").write_text(STUDY)
    for size in range(700, 9000, 300):
        done = subprocess.run(
            COMMAND, cwd=folder, env=environment(**OFTEN), capture_output=True, timeout=300
        )
        if not done.returncode:
            return
        assert b"No space left" in done.stdout + done.stderr, done.stdout + done.stderr
        yield f"the disk was full, and grows to {size} kB"
        mount("-o", f"remount,size={size}k")


def main(fault, *arguments):
    with tempfile.TemporaryDirectory() as scratch:
        calm, disturbed = Path(scratch, "calm"), Path(scratch, "disturbed")
        for folder in (calm, disturbed):
            folder.mkdir()
            (folder / "study.yaml").write_text(STUDY)
        run(COMMAND, calm)
        expected, kept = tables(calm), {}
        try:
            for event in {"kill": kill, "fill": fill}[fault](disturbed, *arguments):
                assert kept.items() <= finished(disturbed).items(), "finished work was lost"
                assert tables(disturbed).items() <= expected.items(), "a table is wrong"
                kept = finished(disturbed)
                print(f"{event}: {len(kept)} of 4 runs are finished", flush=True)
            assert kept.items() <= finished(disturbed).items(), "finished work was lost"
            assert tables(disturbed) == expected
        finally:
            if disturbed.is_mount():
                subprocess.run(["umount", "--lazy", disturbed], check=True)
    print(f"All {len(expected)} tables equal the undisturbed run's.")


if __name__ == "__main__":
    main(*sys.argv[1:])
