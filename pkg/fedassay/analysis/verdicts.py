"""Verdicts on a study's claims."""

import math

import numpy as np
import pandas as pd

from fedassay.analysis.results import Results
from fedassay.analysis.statistics import CONFIDENCE, t_quantile
from fedassay.declare import Metric
from fedassay.study.claims import Claim, chosen
from fedassay.study.sweep import label

ROUNDING = 1e-12


def verdict_table(results: Results) -> pd.DataFrame:
    """Each claim has one value for each seed, and their Student-t interval. It is supported if the
    whole interval satisfies it, contradicted if none of it does, and otherwise inconclusive.

    With m claims each interval has confidence 1 − 0.05 / m (Bonferroni), so that all of a study's
    verdicts hold together at 95%.
    """
    claims = [Claim.model_validate(claim) for claim in results.study["claims"]]
    confidence = 1 - (1 - CONFIDENCE) / len(claims)
    return pd.DataFrame([_row(claim, results, confidence) for claim in claims])


def _row(claim: Claim, results: Results, confidence: float) -> dict[str, object]:
    cells = [cell["swept"] for cell in results.study["cells"]]
    metric = results.declared(Metric)[claim.metric]
    table = results.table(metric.table)
    table = table[table["channel"] == claim.channel] if "channel" in table else table
    values = table.get(metric.column or metric.name, pd.Series(np.nan, table.index)).astype(float)

    def by_seed(choice: dict) -> pd.Series:
        own = table["cell"].isin(chosen(cells, choice))
        if metric.worst:
            # A mean of guarantees is no guarantee, and a run without privacy has none.
            return values[own].fillna(np.inf).groupby(table["seed"][own]).max()
        return values[own].groupby(table["seed"][own]).mean()

    samples = by_seed(claim.where) - (0 if claim.rival is None else by_seed(claim.rival))
    samples = samples.dropna()
    if metric.worst and claim.rival is None:
        value = low = high = samples.max()
    elif np.isinf(samples).any():
        value, low, high = samples.mean(), samples.min(), samples.max()
    else:
        value, half = samples.mean(), t_quantile(len(samples) - 1, confidence) * samples.sem()
        low, high = value - half, value + half
    data = [results.study["cells"][n]["data"]["description"] for n in chosen(cells, claim.where)]
    return {
        "claim": claim.says,
        "verdict": judge(claim, metric, low, high),
        "test": _test(claim, metric),
        "value": value,
        "low": low,
        "high": high,
        "confidence": confidence,
        "seeds": len(samples),
        "published": claim.published,
        "data": " and ".join(dict.fromkeys(data)),
        "scale": results.study["scale"],
    }


def judge(claim: Claim, metric: Metric, low: float, high: float) -> str:
    least, most = _allowed(claim, metric)
    if least <= low and high <= most:
        return "supported"
    return "contradicted" if high < least or low > most else "inconclusive"


def _allowed(claim: Claim, metric: Metric) -> tuple[float, float]:
    if claim.margin:
        return -claim.margin, claim.margin
    if claim.at_least is not None:
        return claim.at_least - ROUNDING, math.inf
    if claim.at_most is not None:
        return -math.inf, claim.at_most + ROUNDING
    return (ROUNDING, math.inf) if metric.better == "higher" else (-math.inf, -ROUNDING)


def _test(claim: Claim, metric: Metric) -> str:
    def at(choice: dict) -> str:
        return "; ".join(f"{key} = {label(value)}" for key, value in choice.items())

    words = claim.metric + (f" of {claim.channel}" if claim.channel else "")
    words += f" at {at(claim.where)}" if claim.where else ""
    if claim.rival is not None:
        changes = {k: v for k, v in claim.rival.items() if claim.where.get(k, claim) != v}
        words += f", less that at {at(changes)},"
    least, most = (round(end, 10) + 0.0 for end in _allowed(claim, metric))
    if claim.margin:
        return f"{words} is within ±{most:g}"
    if claim.better_than is not None:
        return f"{words} is {'above' if least == 0 else 'below'} 0"
    return f"{words} is at least {least:g}" if most == math.inf else f"{words} is at most {most:g}"
