"""A training job that meets a fault. The reference is the same job, undisturbed."""

import errno
import logging
import os
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from cluster.tools import MPIEXEC, ROOT, STUDY, run, wait_for_jobs_to_die
from fedassay.data.download import download
from fedassay.errors import FedassayError
from fedassay.files import read_json
from fedassay.study.load import load_study
from fedassay.workflow.jobs import write_jobs
from fedassay.workflow.paths import DOWNLOADS, SCRIPTS, STORE, WORK
from fedassay.workflow.plan import Plan
from fedassay.workflow.ranks import Ranks
from fedassay.workflow.status import status_text
from fedassay.workflow.training import train_job


class Training:
    def __init__(self):
        self.plan = Plan(load_study("study.yaml"))
        write_jobs(self.plan.targets.values())
        [self.file] = (WORK / "jobs" / "train").glob("*.json")
        self.output = WORK / "train" / self.file.stem

    def train(self, **changes):
        train_job(read_json(self.file) | changes, self.output, Ranks(), "cpu")
        [weights] = self.output.glob("*.safetensors")
        return weights.read_bytes()

    def command(self, ranks):
        return [sys.executable, SCRIPTS / "train.py", self.file, self.output, str(ranks), "cpu"]


@pytest.fixture
def job(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FEDASSAY_CHECKPOINT_SECONDS", "0")
    # A handler, so that the scripts leave the logger as it is.
    monkeypatch.setattr(logging.getLogger("fedassay"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "fedassay")
    Path("study.yaml").write_text(STUDY)
    shutil.copy(ROOT / "tests/cluster/faulty.py", ".")
    download("sklearn/digits.npz", DOWNLOADS / "sklearn/digits.npz")
    job = Training()
    for script in ("preprocess", "shard"):
        [file] = (WORK / "jobs" / script).glob("*.json")
        arguments = [SCRIPTS / f"{script}.py", file, WORK / script / file.stem]
        monkeypatch.setattr(sys, "argv", list(map(str, arguments)))
        runpy.run_path(sys.argv[0])
    return job


@pytest.fixture
def undisturbed(job):
    weights = job.train()
    shutil.rmtree(STORE)
    shutil.rmtree(job.output)
    return weights


def fill_disk_at(job, monkeypatch, name, times):
    """Train until the disk is full, when a file of this name has been written so many times."""
    fsync, seen = os.fsync, []

    def failing(descriptor):
        inode = os.fstat(descriptor).st_ino
        seen.extend(f for f in STORE.rglob(name) if f.stat().st_ino == inode)
        if len(seen) > times:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", failing)
        job.train()


@pytest.mark.parametrize(
    ("name", "times", "kept"), [("checkpoint.safetensors", 2, 2), ("record.npz", 0, 4)]
)
def test_a_full_disk_keeps_the_last_checkpoint(
    job, undisturbed, monkeypatch, caplog, name, times, kept
):
    fill_disk_at(job, monkeypatch, name, times)
    assert not job.output.exists()
    assert status_text(job.plan).startswith("failed")
    assert "No space left" in status_text(job.plan)
    assert job.train() == undisturbed
    assert f"resuming after round {kept}" in caplog.text
    assert status_text(job.plan).startswith("finished")


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:], lambda b: b[:99], lambda b: b""]
)
def test_a_damaged_checkpoint_is_not_trusted(job, undisturbed, monkeypatch, caplog, damage):
    fill_disk_at(job, monkeypatch, "checkpoint.safetensors", 2)
    [checkpoint] = STORE.glob("*/checkpoint.safetensors")
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    assert job.train() == undisturbed
    assert "is damaged" in caplog.text


def test_a_finished_run_is_reused_unless_its_record_is_damaged(job, caplog):
    weights = job.train()
    caplog.clear()
    assert job.train() == weights
    assert "trained 0, reused 1" in caplog.text
    [record] = STORE.glob("*/record.npz")
    record.write_bytes(record.read_bytes()[:500])
    assert job.train() == weights
    assert "trained 1, reused 0" in caplog.text


def test_other_versions_than_were_planned_are_refused(job):
    with pytest.raises(FedassayError, match=r"planned for torch 1\.0"):
        job.train(versions={"torch": "1.0"})
    assert not STORE.exists()


def test_a_failing_rank_ends_the_job_with_its_error(job):
    pytest.importorskip("mpi4py")
    Path("fail").touch()
    said = run([MPIEXEC, "-n", "2", *job.command(2)], ".", succeeds=False)
    assert "ValueError: rank 1 gives up" in said
    assert "Traceback" not in said
    assert not job.output.exists()
    wait_for_jobs_to_die(Path())
    assert status_text(job.plan).startswith("failed")


def test_a_world_of_the_wrong_size_writes_nothing(job):
    pytest.importorskip("mpi4py")
    said = run(job.command(2), ".", succeeds=False)
    assert "started for 2 ranks, and found itself in a world of 1" in said
    assert not STORE.exists()
    assert not job.output.exists()
