"""Where a training job runs: its MPI ranks, and each rank's device."""

import os
import platform
from dataclasses import dataclass, field

import numpy as np
import torch

from fedassay.engine.flat import CPU
from fedassay.engine.world import World
from fedassay.errors import FedassayError


@dataclass(frozen=True)
class Machine:
    world: World = field(default_factory=World)
    device: torch.device = CPU

    def describe(self, seconds: float) -> dict[str, np.ndarray]:
        name = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()} {self.device.type}"
        facts = {
            "device": torch.cuda.get_device_name(self.device)
            if self.device.type == "cuda"
            else name,
            "ranks": self.world.size,
            "threads": torch.get_num_threads(),
            "seconds": round(seconds, 3),
        }
        return {fact: np.array(value) for fact, value in facts.items()}


def choose_device(name: str, rank_on_node: int = 0) -> torch.device:
    """`auto` takes CUDA, then MPS, then the CPU. A node's ranks take its GPUs in turn."""
    available = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind in available if available[kind])
    if not available[name]:
        raise FedassayError(f"device: this machine offers no {name}. Use auto or cpu.")
    if name != "cuda":
        return torch.device(name)
    device = torch.device("cuda", rank_on_node % torch.cuda.device_count())
    torch.cuda.set_device(device)
    # Single precision and repeatable kernels, as on a CPU.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.deterministic = True
    return device
