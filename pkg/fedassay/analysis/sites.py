"""Which site gains by joining: each site's own test records, under each way of training.

Seeds share their test records, so spread over seeds alone would overstate certainty. Each metric
therefore comes with its influence values, whose sum over resampled records is its sampling error
(for AUROC, DeLong's method). Influences subtract for a paired difference, and add up by patient.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import log_softmax

from fedassay.analysis.runs import Run
from fedassay.analysis.stacking import for_each_run
from fedassay.analysis.statistics import t_quantile


@dataclass(frozen=True)
class Estimate:
    value: float
    influence: np.ndarray

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)

    def margin(self, patients: np.ndarray) -> float:
        """Half the width of the 95% interval. Where all records agree it would be zero, so it is at
        least the width that Wilson's interval has then, z² / (n + z²)."""
        totals = np.bincount(np.unique(patients, return_inverse=True)[1], self.influence)
        least = t_quantile(np.inf) ** 2 / (len(totals) + t_quantile(np.inf) ** 2)
        return float(np.maximum(t_quantile(len(totals) - 1) * np.sqrt(totals @ totals), least))


def estimates(logits: np.ndarray, labels: np.ndarray) -> dict[str, Estimate]:
    """AUROC is one-against-rest, averaged over the classes present. One class gives none."""
    correct = (logits.argmax(1) == labels).astype(float)
    present = [labels == label for label in np.unique(labels)]
    scores = log_softmax(logits.astype(float), axis=1)
    aurocs = [_auroc(scores[:, labels[own][0]], own) for own in present if len(present) > 1]
    return {
        "accuracy": _mean(correct, np.ones(len(labels), bool)),
        "balanced_accuracy": _average([_mean(correct, own) for own in present], len(labels)),
        "auroc": _average(aurocs, len(labels)),
    }


def _mean(values: np.ndarray, among: np.ndarray) -> Estimate:
    count, mean = among.sum(), values[among].mean()
    # One record shows nothing of the spread.
    scale = 1 / np.sqrt(count * (count - 1)) if count > 1 else np.nan
    return Estimate(float(mean), np.where(among, (values - mean) * scale, 0))


def _average(parts: list[Estimate], records: int) -> Estimate:
    if not parts:
        return Estimate(np.nan, np.full(records, np.nan))
    return Estimate(
        np.mean([p.value for p in parts]).item(), np.mean([p.influence for p in parts], 0)
    )


def _auroc(scores: np.ndarray, positive: np.ndarray) -> Estimate:
    def share_below(others: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        ranks = others.searchsorted(scores, "left") + others.searchsorted(scores, "right")
        return ranks / (2 * len(others))

    of_positives = _mean(share_below(scores[~positive]), positive)
    of_negatives = _mean(1 - share_below(scores[positive]), ~positive)
    return Estimate(of_positives.value, of_positives.influence + of_negatives.influence)


@for_each_run(lambda settings: settings.baselines)
def site_rows(run: Run) -> pd.DataFrame:
    arms = {
        arm: run.phases[arm]["predictions"]
        for arm in ("federated", "pooled", "alone")
        if arm in run.phases
    }
    clients, labels, patients = (
        run.federated["clients"],
        *(arms["federated"][n] for n in ("label", "patient")),
    )
    rows = []
    ends = np.cumsum(clients["test_size"])
    for name, size, end in zip(clients["client"], clients["test_size"], ends, strict=True):
        own = slice(end - size, end)
        found = {
            arm: estimates(p["logits"][own], labels[own]) if size else {} for arm, p in arms.items()
        }
        for arm, metrics in found.items():
            if "alone" in arms and arm != "alone":
                metrics = metrics | {f"{m}_gain": e - found["alone"][m] for m, e in metrics.items()}
            row = {"client": name, "arm": arm, "test_size": size}
            for metric, estimate in metrics.items():
                row |= {metric: estimate.value, f"{metric}_margin": estimate.margin(patients[own])}
            rows.append(row)
    return pd.DataFrame(rows)
