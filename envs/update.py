"""Write cpu.yaml and cuda.yaml from constraints.txt. Run it in .venv after changing that file."""

import tomllib
from importlib.metadata import requires
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
# The newest pair that conda-forge builds without CUDA. Both environments take it, so that asking
# for a GPU retrains nothing.
TORCH, TORCHVISION = "2.13.0", "0.28.0"
LEFT_OUT = {"snakemake", "torch", "torchvision"}


def needed(requirements: list[str], found: set[str]) -> set[str]:
    for requirement in map(Requirement, requirements):
        name, marker = canonicalize_name(requirement.name), requirement.marker
        if name not in found | LEFT_OUT and (not marker or marker.evaluate({"extra": ""})):
            found.add(name)
            needed(requires(name) or [], found)
    return found


def write(kind: str, conda: list[str], pip: list[str]) -> None:
    lines = ["# Written by envs/update.py.", "channels:", "  - conda-forge", "dependencies:"]
    lines += [f"  - {package}" for package in ("python=3.11", "pip", *conda, "pip:")]
    lines += [f"      - {package}" for package in pip]
    (ROOT / "envs" / f"{kind}.yaml").write_text("\n".join(lines) + "\n")


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    names = needed(project["dependencies"] + project["optional-dependencies"]["mpi"], set())
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(line.partition("==")[0]): line for line in lines}
    numpy, pip = pins["numpy"], [pins[name] for name in sorted(names - {"numpy"})]
    write("cpu", [f"pytorch-cpu=={TORCH}", f"torchvision=={TORCHVISION}", numpy], pip)
    torch = [f"torch=={TORCH}", f"torchvision=={TORCHVISION}"]
    write("cuda", ["libgomp", "libstdcxx"], [*torch, numpy, *pip])


if __name__ == "__main__":
    main()
