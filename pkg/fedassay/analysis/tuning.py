"""The choice of each arm's settings, on validation records alone."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from fedassay.analysis.results import Results
from fedassay.analysis.runs import Run
from fedassay.analysis.scoring import by_cell
from fedassay.errors import FedassayError


def tuning(results: Results, runs: Iterable[Run]) -> pd.DataFrame:
    """Each candidate's mean over seeds of the study's metric, and whether it is its arm's best. A
    failed run counts as the worst, and of equals the first listed is chosen."""
    metric, rows = results.headline, []
    for cell, scorer in ((n, scorer) for n, seeds in by_cell(results, runs) for scorer in seeds):
        if "validation" not in scorer.run.federated:
            raise FedassayError(
                "tune: no record is for validation. Raise data.validation_fraction."
            )
        on = scorer.predictions(group="validation")
        records = len(on.labels) // len(scorer.folds)
        value = scorer.estimates(on, metric.name)[metric.name].value
        if np.isnan(value) and not on.has_failed:
            raise FedassayError(
                f"tune: {metric.name} is not defined on the {records:,} validation records. "
                "Raise data.validation_fraction, or choose another metric."
            )
        value = metric.worst_value if on.has_failed else value
        rows.append({"cell": cell, "value": value, "records": records})
    cells = pd.DataFrame([cell["swept"] for cell in results.study["cells"]]).rename_axis("cell")
    table = cells.assign(metric=metric.name).join(pd.DataFrame(rows).groupby("cell").mean())
    merit = table["value"] * (1 if metric.better == "higher" else -1)
    arms = [table[key] for key in results.varied] or np.zeros(len(table))
    is_best = table.index.isin(merit.groupby(arms, sort=False).idxmax())
    return table.astype({"records": int}).assign(chosen=is_best).reset_index()
