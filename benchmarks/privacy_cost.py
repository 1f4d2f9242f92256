"""What ε = 3 costs on a table, at default settings: `privacy_cost.py TABLE LABEL SITE [SPLITS]`.

The label has two classes, and all other columns are features. Each split trains with and without
privacy, and fits a pooled logistic regression.
"""

import logging
import sys
import tempfile
from pathlib import Path

import fedassay

path, label, site, *splits = sys.argv[1:]
study = {
    "data": {"source": "table", "path": str(Path(path).resolve()), "label": label, "site": site},
    "arms": {"plain": {}, "private": {"privacy": {"epsilon": 3}}},
    "sweep": {"data.seed": list(range(int(*splits or [10])))},
    "baselines": ["logistic"],
    "seeds": [0],
}
logging.disable(logging.INFO)
with tempfile.TemporaryDirectory() as scratch:
    runs = fedassay.run(study, scratch).table("runs")
runs["risk_error"] = (runs["mean_risk"] - runs["observed_rate"]).abs()
shown = ["auroc", "logistic_auroc", "mean_risk", "observed_rate", "risk_error"]
print(runs.groupby("arm")[shown].agg(["mean", "min", "max"]).T.round(4))
