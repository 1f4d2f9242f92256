"""What each site contributes, in plain words."""

from collections.abc import Iterator

import pandas as pd

from fedassay.analysis.results import Results
from fedassay.analysis.sentences import TOO_FEW
from fedassay.declare import Metric
from fedassay.errors import listed
from fedassay.methods.valuation.tables import EXCESS
from fedassay.report.cells import plainest, scope
from fedassay.report.changes import shown
from fedassay.report.questions import Reply

MOST_SITES = 6
HEADINGS = {"shapley": "Share of {}", "leave_one_out": "Lost if it left"}


def answer(results: Results) -> Iterator[Reply]:
    table = results.table("valuation")
    cells = table["cell"].unique().tolist()
    cell = plainest(results, cells)
    assert cell is not None
    table = table[table["cell"] == cell]
    measures = {name: own.set_index("client") for name, own in table.groupby("measure")}
    main = measures.get("shapley", measures.get("leave_one_out", table))
    main = main.sort_values("value", ascending=False, kind="stable")
    metric, sites = results.declared(Metric)[main["metric"].iloc[0]], list(main.index)
    note = scope(results, cell, cells)
    if "shapley" in measures:
        note += "Shares are Shapley values, which add up to the gain over an untrained model"
        note += ", here estimated from samples." if main["is_sampled"].any() else "."
    if len(sites) > MOST_SITES:
        note += f" These are the first and last of {len(sites)}, whose order is partly chance."
        sites = sites[: MOST_SITES // 2] + sites[-MOST_SITES // 2 :]
    columns = {
        heading.format(metric.label): [
            shown(metric, *ends, sign=True)
            for ends in measures[name].loc[sites, ["value", "low", "high"]].to_numpy()
        ]
        for name, heading in HEADINGS.items()
        if name in measures
    }
    words = " ".join(_findings(main, measures.get(EXCESS)))
    note += " A site is named above only if its lead or harm holds when all are compared at once."
    yield Reply(words, pd.DataFrame({"Site": sites} | columns), note.strip())


def _findings(main: pd.DataFrame, excess: pd.DataFrame | None) -> Iterator[str]:
    def sites(table: pd.DataFrame, verdict: str) -> list[str]:
        return [site for site in main.index if table["verdict"][site] == verdict]

    if sites(main, TOO_FEW):
        yield f"There are {TOO_FEW} to tell."
        return
    helpful, harmful = sites(main, "positive"), sites(main, "negative")[::-1]
    if excess is None:
        missed = f"The model is worse without {listed(helpful, 3)}."
        yield missed if helpful else "We cannot tell that any one site would be missed."
    else:
        if len(helpful) == len(main):
            yield "Every site helps."
        elif helpful:
            yield f"The model clearly gains from {listed(helpful, 3)}."
        above, below = sites(excess, "positive"), sites(excess, "negative")[::-1]
        if above:
            yield f"More than an equal share comes from {listed(above, 3)}."
        if below := [site for site in below if site not in harmful]:
            yield f"Less than an equal share comes from {listed(below, 3)}."
        if not (above or below or harmful):
            yield "We cannot tell that any site contributes more than another."
    if harmful:
        yield f"The model is harmed by {listed(harmful, 3)}."
