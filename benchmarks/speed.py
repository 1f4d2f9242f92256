"""Training speed against peer simulators.

Both sides get the same records, shards, initial weights, steps, threads and precision. fedassay's
side is built and grouped by the code that `fedassay run` uses. For a single run, the two take seven
turns each, a turn yields the median time of its rounds after the first, and the ratio is the median
over turns. A sweep is timed whole, once. Imports and accounting are left out on both sides.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from fedassay.analysis.results import write_table
from fedassay.data.catalogue import locate
from fedassay.data.dataset import open_dataset
from fedassay.data.download import download
from fedassay.data.preprocess import preprocess
from fedassay.data.raw import Request
from fedassay.engine.together import join
from fedassay.files import write_json
from fedassay.runs.cohort import Cohort
from fedassay.runs.groups import groups
from fedassay.runs.machine import Machine, choose_device
from fedassay.runs.sharding import shard
from fedassay.runs.train import prepare
from fedassay.study.load import load_study
from fedassay.study.phases import run_phases
from workloads import WORKLOADS

TURNS = 7


def jobs_of(workload, folder, data_dir):
    """The cohorts of each training job, of which there is one for each seed."""
    if workload.records:
        workload.write_records(folder / "records.npz")
    write_json(folder / "study.yaml", workload.study)
    study = load_study(folder / "study.yaml")
    data = study.cells[0].settings.data
    files = locate(data, folder, data_dir, folder)
    for name in (name for name, path in files.items() if not path.exists()):
        download(name, files[name])
    preprocess(Request(data, files, folder), folder / "data")
    dataset = open_dataset(folder / "data")
    phases = [
        [run_phases(c.settings, seed)["federated"] for c in study.cells] for seed in study.seeds
    ]
    return [
        [Cohort(phase, dataset, shard(phase, dataset), folder) for phase in job] for job in phases
    ]


def hand_over(jobs, path):
    runs = [prepare(cohort, "benchmark", Machine())[0] for job in jobs for cohort in job]
    described = [
        {
            "model": run.model,
            "shards": [torch.from_numpy(rows) for rows in run.shards],
            "test": torch.from_numpy(run.test_rows),
            "rounds": run.rounds,
            "cohort": run.clients_per_round or len(run.shards),
            "batch_size": run.sampling.batch_size,
            "lr": run.learning_rates[0],
            "multipliers": run.noise and run.noise.multipliers.tolist(),
        }
        for run in runs
    ]
    records = runs[0].records
    inputs = records.fetch(torch.arange(len(records.labels)))
    torch.save({"inputs": inputs, "labels": records.labels, "runs": described}, path)
    return runs[0]


def time_fedassay(jobs, machine):
    accuracies, started = [], time.perf_counter()
    for job in jobs:
        for group in groups(job):
            runs, times = [prepare(job[place], "benchmark", machine)[0] for place in group], []
            state = (join(runs) if runs[1:] else runs[0]).run(
                after_round=lambda _, times=times: times.append(time.perf_counter())
            )
            accuracies += state.history["accuracy"][-1].tolist()
    # The last round includes the evaluation.
    seconds = time.perf_counter() - started if accuracies[1:] else np.median(np.diff(times)[:-1])
    return {"seconds": seconds, "accuracy": np.mean(accuracies)}


def time_peer(peer, path, options):
    script = Path(__file__).with_name("peers.py")
    command = [options.python, script, peer, path, str(options.threads), options.device]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    runs = found["seconds"]
    return found | {
        "peer": peer,
        "seconds": sum(map(sum, runs)) if runs[1:] else np.median(runs[0][1:]),
    }


def compare(workload, folder, options, machine):
    jobs = jobs_of(workload, folder, options.data_dir)
    first, turns = hand_over(jobs, folder / "workload.pt"), []
    peers = ["pytorch" if p == "pfl-research" and options.no_pfl else p for p in workload.peers]
    for _ in range(1 if "sweep" in workload.study else TURNS):
        timed = [time_peer(peer, folder / "workload.pt", options) for peer in peers]
        theirs, ours = min(timed, key=lambda found: found["seconds"]), time_fedassay(jobs, machine)
        peers = [theirs["peer"]]
        turns.append(
            {"peer": theirs["peer"], "ratio": theirs["seconds"] / ours["seconds"], **ours}
            | {"peer_seconds": theirs["seconds"], "peer_accuracy": theirs["accuracy"]}
        )
    turns.sort(key=lambda turn: turn["ratio"])
    row = turns[len(turns) // 2] | {
        "least_ratio": turns[0]["ratio"],
        "most_ratio": turns[-1]["ratio"],
    }
    if len(workload.shape) == 3:
        row["share_of_matmul"] = round_flops(first) / row["seconds"] / matmul_rate(machine.device)
    return row


def round_flops(run):
    """Of the convolutions and matrix products of plain training, without DP's extra work."""
    with FlopCounterMode(display=False) as counter:
        run.model(run.records.fetch(torch.arange(1))).sum().backward()
    return counter.get_total_flops() * run.sizes[: run.clients_per_round].sum()


def matmul_rate(device):
    """The better of BLAS and a 1×1 convolution, since MKL leaves half of some CPUs idle."""
    matrix, seconds = torch.randn(2048, 2048, device=device), []
    image = matrix.view(1, 32, 64, 2048).permute(0, 3, 1, 2)
    for product in [
        lambda: matrix @ matrix,
        lambda: torch.conv2d(image, matrix[..., None, None]),
    ] * 4:
        started = time.perf_counter()
        product().sum().item()
        seconds.append(time.perf_counter() - started)
    return 2 * 2048**3 / min(seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the interpreter of the peers' environment")
    parser.add_argument("output", type=Path)
    parser.add_argument("--only", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--data-dir", type=Path, help="holds Heart Disease, which is else fetched")
    parser.add_argument("--no-pfl", action="store_true", help="use a plain PyTorch loop instead")
    options, rows = parser.parse_args(), []
    torch.set_num_threads(options.threads)
    machine = Machine(device=choose_device(options.device))
    for workload in (WORKLOADS[name] for name in options.only):
        with tempfile.TemporaryDirectory() as scratch:
            os.environ["XDG_CONFIG_HOME"] = scratch  # for the secret key
            row = compare(workload, Path(scratch), options, machine)
        facts = {"target": workload.target, "threads": options.threads, "device": options.device}
        rows.append({"workload": workload.title, **row, **facts})
        print(f"{workload.title}: {row['ratio']:.3g} times {row['peer']}", flush=True)
    write_table(pd.DataFrame(rows).round(4), options.output)


if __name__ == "__main__":
    main()
