"""What a user waits for: whole commands, as ratios to a baseline that is timed in the same turn.

python commands.py [--turns N] [--beside CHECKOUT]

These commands run in one thread, and are timed by the processor, which other programs disturb
least. With CHECKOUT, another version of fedassay, both also build that one's demo through
Snakemake, which is timed by the clock.
"""

import argparse
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
BASELINE = [sys.executable, "-c", "import torch, pandas, matplotlib.pyplot, scipy.stats"]
FEDASSAY = [sys.executable, "-c", "from fedassay.cli import main; main()"]
SECOND_CALL = """
import time, fedassay
from pathlib import Path

study = Path("study.yaml")
for old, new in (("lr: 0.", "lr: 0.0"), ("lr: 0.", "lr: 0.1")):
    study.write_text(study.read_text().replace(old, new, 1))
    started, clock = time.process_time(), time.perf_counter()
    results = fedassay.run(study)
    results.table("runs")
training = results.table("hardware")["seconds"].sum() / (time.perf_counter() - clock)
print((time.process_time() - started) * (1 - training))
"""


def processor_time():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command, folder, checkout=ROOT, clock=processor_time):
    """Its seconds and its output. Python keeps its bytecode, as it does for a user."""
    environment = os.environ | {"PYTHONPATH": str(checkout / "pkg"), "PYTHONDONTWRITEBYTECODE": ""}
    environment["OMP_NUM_THREADS"] = environment["OPENBLAS_NUM_THREADS"] = "1"
    started = clock()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return clock() - started, done.stdout


def edit_loop(folder, turn):
    study = Path(folder, "study.yaml")
    study.write_text(re.sub(r"lr: [\d.]+", f"lr: 0.2{turn}1", study.read_text(), count=1))
    baseline = run(BASELINE, folder)[0]
    seconds, said = run([*FEDASSAY, "run"], folder)
    assert said.count("trained 3") == 5, said
    idle = run([*FEDASSAY, "run"], folder)[0]
    second = float(run([sys.executable, "-c", SECOND_CALL], folder)[1].split()[-1])
    return {
        "baseline, in seconds": baseline,
        "fedassay run after an edit": seconds / baseline,
        "fedassay run with nothing to do": idle / baseline,
        "a second fedassay.run, less its training": second / baseline,
    }


def demo(other):
    """The other checkout's studies, by each checkout's library and rules."""
    seconds = []
    for checkout in (other, ROOT):
        with tempfile.TemporaryDirectory() as folder:
            parts = ["Snakefile", "pkg", "rules", "workflow", "profiles", "envs", "containers"]
            subprocess.run(["cp", "-R", *(checkout / part for part in parts), folder], check=True)
            subprocess.run(["cp", "-R", other / "config", folder], check=True)
            command = [sys.executable, "-m", "snakemake", "figures/all"]
            seconds.append(run(command, folder, Path(folder), time.perf_counter)[0])
    return {"the other demo, in seconds": seconds[0], "this one's share": seconds[1] / seconds[0]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--beside", type=lambda name: Path(name).resolve())
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for command in ("init", "run"):
            run([*FEDASSAY, command], folder)
        for turn in range(options.turns):
            rows.append(edit_loop(folder, turn) | (demo(options.beside) if options.beside else {}))
    print(pd.DataFrame(rows).agg(["median", "min", "max"]).T.round(2).to_string())


if __name__ == "__main__":
    main()
