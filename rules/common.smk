import os
import sys
from pathlib import Path

# A checkout runs its own library, whichever one is installed.
sys.path.insert(0, str(Path(workflow.basedir, "pkg")))

from fedassay.imports import LIBRARY_ROOT
from fedassay.workflow.jobs import job_file, needs
from fedassay.workflow.paths import DOWNLOADS, HUB, LOGS, ROOT, SCRIPTS, WORK
from fedassay.workflow.script import plain_errors
from fedassay.workflow.session import Session

with plain_errors():
    SESSION = Session(config)

ENVIRONMENT = str(ROOT / "envs" / "fedassay.yaml")

# Passed by environment, because Snakemake would rerun every job when a path in a command moved.
os.environ.update(
    FEDASSAY_PYTHON=sys.executable,
    FEDASSAY_SCRIPTS=str(SCRIPTS),
    PYTHONPATH=os.pathsep.join(filter(None, [str(LIBRARY_ROOT), os.getenv("PYTHONPATH")])),
)


wildcard_constraints:
    study=r"[^_/][^/]*",
    key=r"[^/]+",
    figure=r"\w+",
    table=r"\w+",


def command(script, arguments="{input.job:q} {output:q}"):
    return f'"$FEDASSAY_PYTHON" "$FEDASSAY_SCRIPTS/{script}.py" {arguments} 2>&1 | tee {{log:q}}'


def keyed(script):
    """Inputs of a job whose output is named by digest, so that no input's time matters."""

    def inputs(wildcards):
        file = job_file(script, wildcards.key)
        return {"job": ancient(str(file)), "needs": ancient(needs(file))}

    return inputs


def named(pattern):
    """Inputs of a job whose output has a fixed name."""

    def inputs(wildcards):
        with plain_errors():
            job = SESSION.job(pattern.format(**wildcards))
        return {"job": str(job.file), "needs": job.document["needs"]}

    return inputs


def everything(wildcards):
    with plain_errors():
        return SESSION.everything()


def asked(resource):
    """What the study asks for under `resources`."""
    return lambda wildcards: getattr(SESSION.resources(wildcards.key), resource)
