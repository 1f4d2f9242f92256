"""Student-t intervals and tests on paired seeds."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

CONFIDENCE = 0.95


def t_quantile(
    degrees_of_freedom: np.ndarray | pd.Series | float, confidence: float = CONFIDENCE
) -> np.ndarray:
    return special.stdtrit(degrees_of_freedom, (1 + confidence) / 2)


def summarise(
    table: pd.DataFrame, value: str, by: Sequence[str], margin: str | None = None
) -> pd.DataFrame:
    """The mean of `value` and its interval over seeds. Rows that share a seed are averaged first,
    since they are not independent. One seed gives no interval.

    `margin` names the half-width that comes from the test records. It is added in quadrature.
    """
    columns = [value, margin] if margin else [value]
    per_seed = table.groupby([*by, "seed"], sort=False, dropna=False)[columns].mean()
    groups = per_seed.groupby(list(by), sort=False, dropna=False)
    mean, seeds = groups[value].mean(), groups[value].count()
    half = t_quantile(seeds - 1) * groups[value].std() / np.sqrt(seeds)
    if margin:
        half = np.hypot(half, groups[margin].mean())
    summary = {"value": mean, "low": mean - half, "high": mean + half, "seeds": seeds}
    return pd.DataFrame(summary).reset_index()


def equivalence_test(differences: np.ndarray, margin: float) -> dict[str, float]:
    """Two one-sided tests: p = max(P[t > (d + margin) / se], P[t < (d − margin) / se]), with the
    paired t-test and the interval beside it. se is at least 1e-12, as all-zero differences occur.
    """
    count, mean = len(differences), float(np.mean(differences))
    error = max(np.std(differences, ddof=1) / np.sqrt(count), 1e-12) if count > 1 else np.nan
    half = t_quantile(count - 1) * error
    return {
        "pairs": count,
        "difference": mean,
        "low": float(mean - half),
        "high": float(mean + half),
        "tost_p": float(special.stdtr(count - 1, (abs(mean) - margin) / error)),
        "paired_t_p": float(2 * special.stdtr(count - 1, -abs(mean) / error)),
        "mean_absolute": float(np.mean(np.abs(differences))),
        "max_absolute": float(np.max(np.abs(differences))),
    }
