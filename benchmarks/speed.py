"""Rounds per second against peer simulators: `python speed.py PEERS_PYTHON OUTPUT.csv`.

Both sides get the same records, shards, initial weights, steps and threads. fedassay's side is
built by the code that `fedassay run` uses. The two take turns, each turn yields the median time of
its rounds after the first, and the ratio is the median over turns.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from fedassay.analysis.results import write_table
from fedassay.data.dataset import open_dataset
from fedassay.data.preprocess import preprocess
from fedassay.data.raw import Request
from fedassay.runs.cohort import Cohort
from fedassay.runs.machine import Machine
from fedassay.runs.sharding import shard
from fedassay.runs.train import prepare
from fedassay.study.phases import run_phases
from fedassay.study.settings import Settings

CLIENTS, RECORDS, FEATURES, HIDDEN, BATCH, LR, NOISE = 100, 128, 13, 32, 32, 0.1, 1.0
ROUNDS, TURNS = 12, 3
WORKLOADS = [
    ("100 clients, MLP 13-32-2", None, ["pfl-research"], 30),
    ("the same with DP-SGD", {"noise_multiplier": NOISE}, ["opacus-hooks", "opacus-ew"], 50),
]


def write_records(path):
    """Synthetic, since no public table has this shape. Speed does not depend on the values."""
    rng = np.random.default_rng(0)
    arrays, direction = {}, rng.normal(size=FEATURES)
    for part, count in (("train", CLIENTS * RECORDS), ("test", 2000)):
        features = arrays[f"{part}_features"] = rng.normal(size=(count, FEATURES))
        arrays[f"{part}_labels"] = features @ direction + rng.normal(size=count) > 0
    np.savez(path, **arrays)


def build(folder, privacy):
    settings = Settings(
        data={"source": "npz", "path": "records.npz"},
        clients={"count": CLIENTS, "partition": "iid"},
        model={"name": "mlp", "hidden": [HIDDEN]},
        training={"rounds": ROUNDS, "batch_size": BATCH, "lr": LR, "evaluate_every": ROUNDS},
        privacy=privacy,
    )
    preprocess(Request(settings.data, {"path": folder / "records.npz"}, folder), folder / "data")
    phase, dataset = run_phases(settings, 0)["federated"], open_dataset(folder / "data")
    federation, _ = prepare(
        Cohort(phase, dataset, shard(phase, dataset), folder), "benchmark", Machine()
    )
    np.savez(
        folder / "workload.npz",
        inputs=dataset.inputs,
        labels=dataset.labels,
        shards=np.stack(federation.shards),
        test_rows=dataset.test_rows,
        weights=federation.initial_state().weights[0].numpy(),
        hidden=HIDDEN,
        batch_size=BATCH,
        lr=LR,
        noise_multiplier=NOISE,
    )
    return federation


def time_fedassay(federation, threads):
    torch.set_num_threads(threads)
    times = []
    state = federation.run(after_round=lambda _: times.append(time.perf_counter()))
    return {"rate": 1 / np.median(np.diff(times)), "accuracy": state.history["accuracy"][-1].item()}


def time_peer(python, peer, folder, threads):
    script = Path(__file__).with_name("peers.py")
    command = [python, script, peer, folder / "workload.npz", str(threads), str(ROUNDS)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def compare(federation, python, modes, folder, threads):
    turns = []
    for _ in range(TURNS):
        theirs = {mode: time_peer(python, mode, folder, threads) for mode in modes}
        fastest = max(theirs, key=lambda mode: theirs[mode]["rate"])
        ours, peer = time_fedassay(federation, threads), theirs[fastest]
        turns.append(
            {
                "peer": fastest,
                "ratio": ours["rate"] / peer["rate"],
                "threads": threads,
                "rounds_per_second": ours["rate"],
                "peer_rounds_per_second": peer["rate"],
                "accuracy": ours["accuracy"],
                "peer_accuracy": peer["accuracy"],
            }
        )
    turns.sort(key=lambda turn: turn["ratio"])
    return turns[TURNS // 2] | {"least_ratio": turns[0]["ratio"], "most_ratio": turns[-1]["ratio"]}


def main(python, output):
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["XDG_CONFIG_HOME"] = scratch  # for the secret key
        write_records(folder / "records.npz")
        for name, privacy, modes, target in WORKLOADS:
            federation = build(folder, privacy)
            for threads in (1, 2):
                result = compare(federation, python, modes, folder, threads)
                rows.append({"workload": name, **result, "target": target})
    table = pd.DataFrame(rows).round(3)
    write_table(table, Path(output))
    print(table.to_string(index=False))


if __name__ == "__main__":
    main(*sys.argv[1:])
