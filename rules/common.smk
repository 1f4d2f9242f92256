import gc
import os
import shlex
import sys
from functools import cache
from pathlib import Path

# A checkout runs its own library, whichever one is installed.
sys.path.insert(0, str(Path(workflow.basedir, "pkg")))

from fedassay.imports import LIBRARY_ROOT
from fedassay.workflow.jobs import job_file, needs
from fedassay.workflow.paths import DOWNLOADS, HUB, IMAGES, LOGS, ROOT, SCRIPTS, WORK
from fedassay.workflow.requests import Requests
from fedassay.workflow.script import plain_errors
from fedassay.workflow.session import Session
from fedassay.workflow.software import environment_file
from fedassay.workflow.start import start

# A large DAG makes millions of lasting objects, and scanning them took a fifth of a dry run.
gc.set_threshold(100_000)

# Set by profiles/slurm. The executor is not known yet, and a dry run replaces it.
ON_CLUSTER = "slurm_lanes" in workflow.resource_settings.overwrite_resource_scopes
METHODS = [method.item_to_choice() for method in workflow.deployment_settings.deployment_method]

with plain_errors():
    SESSION = Session(config, ON_CLUSTER, METHODS)
    SOFTWARE = SESSION.software
    SOFTWARE.images("cpu")

REQUESTS = Requests(SOFTWARE, ON_CLUSTER)
ENVIRONMENT = str(environment_file("cpu"))

# Passed by environment, because Snakemake would rerun every job when a path in a command moved.
os.environ.update(
    FEDASSAY_SCRIPTS=str(SCRIPTS),
    PYTHONPATH=os.pathsep.join(filter(None, [str(LIBRARY_ROOT), os.getenv("PYTHONPATH")])),
)


onstart:
    with plain_errors():
        start(SESSION)


wildcard_constraints:
    study=r"[^_/][^/]*",
    part=r"[^./]+\.[0-9a-f]+",
    key=r"[^/]+",
    figure=r"\w+",
    table=r"\w+",


def command(script, arguments="{input.job:q} {output:q}"):
    return f'{{resources.python}} "$FEDASSAY_SCRIPTS/{script}.py" {arguments} 2>&1 | tee {{log:q}}'


def software(owner="_stages"):
    return ancient(str(WORK / "software" / owner))


def keyed(script):
    """Inputs of a job whose output is named by digest, so that no input's time matters."""

    def inputs(wildcards):
        file = job_file(script, ".".join(wildcards))
        ready = software(wildcards.study) if script == "train" else software()
        return {"job": ancient(str(file)), "needs": ancient(needs(file)), "software": ready}

    return inputs


def named(pattern):
    """Inputs of a job whose output has a fixed name."""

    def inputs(wildcards):
        with plain_errors():
            job = SESSION.job(pattern.format(**wildcards))
        return {"job": str(job.file), "needs": job.document["needs"], "software": software()}

    return inputs


def everything(wildcards):
    with plain_errors():
        return SESSION.everything()


def asks(mem_mb, runtime, threads=1):
    """A stage's resources, which grow with each retry."""
    request = cache(lambda attempt: REQUESTS.stage(mem_mb, runtime, threads, attempt))
    return request(1) | {
        "mem_mb": lambda wildcards, attempt: request(attempt)["mem_mb"],
        "runtime": lambda wildcards, attempt: request(attempt)["runtime"],
    }


def on_host(**resources):
    """Outside any container, where the network's proxies and certificates are set up."""
    return resources | {"python": shlex.quote(sys.executable)}


@cache
def asked(study):
    with plain_errors():
        return SESSION.resources(study)


@cache
def training_request(study, cores, attempt):
    with plain_errors():
        return REQUESTS.training(asked(study), cores, attempt)


def study_asks():
    """A training job's resources, from its study's."""

    def resource(name):
        def value(wildcards, threads, attempt):
            return training_request(wildcards.study, threads, attempt)[name]

        return value

    # Snakemake is slow to call a function, and there are thousands of jobs.
    fixed = ("slurm_account", "slurm_lanes", "tasks_per_gpu")
    defaults = REQUESTS.default_training
    return {name: defaults[name] if name in fixed else resource(name) for name in defaults}


def training_cores(wildcards):
    resources = asked(wildcards.study)
    return resources.threads * (1 if ON_CLUSTER else resources.ranks)


def training_environment(wildcards):
    return str(environment_file(REQUESTS.kind(asked(wildcards.study))))


def images(wildcards):
    with plain_errors():
        is_study = wildcards.owner != "_stages"
        return SOFTWARE.images(REQUESTS.kind(asked(wildcards.owner)) if is_study else "cpu")
