"""Verdicts on a study's claims."""

import math
from dataclasses import asdict, replace

import pandas as pd

from fedassay.analysis.intervals import Interval, Intervals, Side
from fedassay.analysis.results import Results
from fedassay.analysis.sampling import FEWEST_EVENTS
from fedassay.analysis.sentences import TOO_FEW, sentence
from fedassay.analysis.statistics import CONFIDENCE
from fedassay.declare import Metric
from fedassay.study.claims import BASELINE, Choice, Claim, chosen
from fedassay.study.sweep import label

ROUNDING = 1e-12
NOT_FOUND = "not found by this attack"


def verdict_table(results: Results) -> pd.DataFrame:
    """A claim is supported if its whole interval satisfies it, contradicted if none of it does, and
    otherwise inconclusive. It is judged at each value of the swept keys that it leaves open.

    With m verdicts each interval has confidence 1 − 0.05 / m (Bonferroni), so that all of a
    study's verdicts hold together at 95%.
    """
    metrics, cases = results.declared(Metric), []
    cells = [cell["swept"] for cell in results.cells.values()]
    for stored in results.study["claims"]:
        claim = Claim.model_validate(stored)
        metric = metrics[claim.metric or results.metric]
        intervals = Intervals(results, metric, claim.channel)
        cases += [(claim, at, intervals) for at in claim.cases(cells, results.varied, metric)]
    confidence = 1 - (1 - CONFIDENCE) / len(cases)
    return pd.DataFrame([_row(*case, confidence) for case in cases])


def _row(claim: Claim, at: Choice, intervals: Intervals, confidence: float) -> dict[str, object]:
    results, metric = intervals.results, intervals.metric
    claim = claim.model_copy(update={"where": claim.where | at})
    own = _side(results, claim.where)
    rival = None if claim.rival is None else _side(results, claim.rival)
    found, runs = intervals.of(own, rival, confidence), intervals.table("runs")
    runs = runs[runs["cell"].isin([*own.cells, *(rival.cells if rival else [])])]
    constant = {metric.constant: "mean"} if metric.constant else {}
    runs = runs.groupby(["cell", "seed"]).agg({"events": "sum", "test_size": "sum"} | constant)
    if metric.worst and rival is None and claim.at_least is not None:
        found = replace(found, **dict.fromkeys(("value", "low", "high"), intervals.least(own)))  # type: ignore[arg-type]
    verdict = judge(claim, metric, found)
    if metric.code and runs["events"].min() < FEWEST_EVENTS:
        verdict, found = TOO_FEW, replace(found, low=math.nan, high=math.nan)
    data = (results.cells[cell]["data"]["description"] for cell in own.cells)
    return {
        "claim": claim.says + (f" (at {results.labels.settings(at)})" if at else ""),
        "verdict": verdict,
        "test": _test(claim, metric),
        **asdict(found),
        "confidence": confidence,
        "published": claim.published,
        "data": " and ".join(dict.fromkeys(data)),
        "scale": results.study["scale"],
        "metric": metric.name,
        "finding": sentence(claim, metric, found, runs, results.labels),
    }


def _side(results: Results, choice: Choice) -> Side:
    numbers = list(results.cells)
    places = chosen([cell["swept"] for cell in results.cells.values()], choice)
    return Side([numbers[place] for place in places], choice.get(BASELINE))


def judge(claim: Claim, metric: Metric, found: Interval) -> str:
    least, most = _allowed(claim, metric)
    if least <= found.low and found.high <= most:
        is_protection = claim.at_least is None and claim.better_than is None
        return NOT_FOUND if metric.leak and is_protection else "supported"
    return "contradicted" if found.high < least or found.low > most else "inconclusive"


def _allowed(claim: Claim, metric: Metric) -> tuple[float, float]:
    if claim.margin:
        return -claim.margin, claim.margin
    if claim.at_least is not None:
        return claim.at_least - ROUNDING, math.inf
    if claim.at_most is not None:
        return -math.inf, claim.at_most + ROUNDING
    return (ROUNDING, math.inf) if metric.better == "higher" else (-math.inf, -ROUNDING)


def _test(claim: Claim, metric: Metric) -> str:
    def at(choice: Choice) -> str:
        return "; ".join(f"{key} = {label(value)}" for key, value in choice.items())

    words = metric.name + (f" of {claim.channel}" if claim.channel else "")
    words += f" at {at(claim.where)}" if claim.where else ""
    words += f", averaged over {' and '.join(claim.average_over)}" if claim.average_over else ""
    words += f", less that at {at(claim.changes)}," if claim.changes else ""
    least, most = (round(end, 10) + 0.0 for end in _allowed(claim, metric))
    if claim.margin:
        return f"{words} is within ±{most:g}"
    if claim.better_than is not None:
        return f"{words} is {'above' if least == 0 else 'below'} 0"
    return f"{words} is at least {least:g}" if most == math.inf else f"{words} is at most {most:g}"
