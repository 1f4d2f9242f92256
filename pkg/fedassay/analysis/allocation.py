"""The noise plan of each run. It needs the data, but no training."""

from pathlib import Path

import pandas as pd

from fedassay.analysis.runs import Run
from fedassay.data.dataset import open_dataset
from fedassay.runs.cohort import Cohort
from fedassay.runs.noise_plan import NoisePlan
from fedassay.runs.sharding import shard
from fedassay.study.phases import run_phases


def allocation_rows(run: Run, folder: Path) -> pd.DataFrame | None:
    if not run.settings.privacy:
        return None
    phase, dataset = run_phases(run.settings, run.seed)["federated"], open_dataset(run.dataset)
    cohort = Cohort(phase, dataset, shard(phase, dataset), folder)
    plan = NoisePlan(cohort, run.settings.privacy)
    columns = {"client": cohort.shards.names, "train_size": cohort.shards.sizes}
    table = pd.DataFrame(columns | plan.client_columns(plan.planned_steps))
    return table.assign(**{name: value.item() for name, value in plan.run_columns().items()})
