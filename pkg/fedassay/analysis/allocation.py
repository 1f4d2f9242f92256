"""The noise plan of each run. It needs the data, but no training."""

import pandas as pd

from fedassay.analysis.runs import Run
from fedassay.analysis.stacking import for_each_run
from fedassay.data.dataset import open_dataset
from fedassay.runs.cohort import Cohort
from fedassay.runs.noise_plan import NoisePlan
from fedassay.runs.sharding import shard
from fedassay.study.phases import run_phases


@for_each_run(lambda settings: settings.privacy)
def allocation_rows(run: Run) -> pd.DataFrame:
    assert run.settings.privacy
    phase, dataset = run_phases(run.settings, run.seed)["federated"], open_dataset(run.dataset)
    cohort = Cohort(phase, dataset, shard(phase, dataset), run.folder)
    plan = NoisePlan(cohort, run.settings.privacy)
    columns = {"client": cohort.shards.names, "train_size": cohort.shards.sizes}
    table = pd.DataFrame(columns | plan.client_columns(plan.planned_steps))
    return table.assign(**{name: value.item() for name, value in plan.run_columns().items()})
