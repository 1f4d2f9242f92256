"""What can be learnt about a patient, in plain words."""

from collections.abc import Iterator

import pandas as pd

from fedassay.analysis.intervals import Intervals, Side
from fedassay.analysis.results import Results
from fedassay.analysis.statistics import joint_confidence
from fedassay.declare import Metric
from fedassay.privacy.tradeoff import ACCUSED, percent_up
from fedassay.report.cells import along_privacy, privacy_names, scope, where
from fedassay.report.changes import shown
from fedassay.report.questions import Reply


def answer(results: Results) -> Iterator[Reply]:
    metrics, table = results.declared(Metric), results.table("leakage").query("channel == 'best'")
    watched = table["cell"].unique().tolist()
    cells, others = along_privacy(results, watched)
    names, confidence = privacy_names(results, cells), joint_confidence(2 * len(cells))
    bounds = table.groupby("cell")["bound_tpr_at_1pct"].agg(lambda own: own.max(skipna=False))
    rates, aurocs = (
        Intervals(results, metrics[name], "best") for name in ("membership_tpr", "membership_auroc")
    )
    rows, leaks, judged = [], [], False
    for cell, name in names.items():
        rate, auroc = (own.of(Side([cell]), confidence=confidence) for own in (rates, aurocs))
        leaks += [name] if rate.low > ACCUSED or auroc.low > 0.5 else []
        judged |= rate.high > rate.low
        limit = "no limit" if pd.isna(bounds[cell]) else percent_up(bounds[cell])
        found = shown(rates.metric, rate.value, rate.low, rate.high)
        rows.append((name, found, limit, shown(aurocs.metric, auroc.value, auroc.low, auroc.high)))
    if leaks:
        words = f"Attacks tell who was in the training data better than chance, {where(leaks)}."
    elif judged:
        words = "No attack tried clearly finds who was in the training data. Others may."
    else:
        words = "We cannot tell whether attacks find who was in the training data."
    columns = ["", "Found by the best attack tried", "By any attack, at most", "Attack's AUROC"]
    note = (
        f"The share of training patients that an attacker picks out while wrongly accusing "
        f"{ACCUSED:.0%} of outsiders. Guessing finds {ACCUSED:.0%}, and has an AUROC of 0.5."
    )
    yield Reply(words, pd.DataFrame(rows, columns=columns), scope(results, cells[0], others) + note)
