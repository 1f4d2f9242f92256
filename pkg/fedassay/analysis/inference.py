"""TADI's last stage: its guesses about each target run, and their scores."""

from functools import lru_cache

import pandas as pd

from fedassay.analysis.runs import Run
from fedassay.data.dataset import open_dataset
from fedassay.inference.tadi import load_stage, read_observations

_load_attacker = lru_cache(maxsize=1)(load_stage)


def guess_rows(run: Run) -> pd.DataFrame | None:
    inference = run.settings.inference
    if not inference or not run.attacker:
        return None
    class_names = open_dataset(run.dataset).info.class_names
    target = read_observations([(run.records["federated"], run.seed)], inference, class_names)
    known = {"client": run.federated["clients"]["client"], "share": target.share}
    return pd.concat(
        pd.DataFrame({"channel": channel, **known, "guess": guess, "protocol": inference.protocol})
        for channel, guess in _load_attacker(run.attacker).predict(target).items()
    )
