"""What can be learnt about a site, in plain words."""

from collections.abc import Iterator

import pandas as pd

from fedassay.analysis.results import Results
from fedassay.analysis.statistics import joint_confidence, summarise
from fedassay.declare import Metric
from fedassay.methods.tadi.options import CHANNELS
from fedassay.report.cells import NO_PRIVACY, along_privacy, privacy_names, scope, where
from fedassay.report.changes import shown
from fedassay.report.questions import Reply

_SHARE = Metric(in_points=True)


def answer(results: Results) -> Iterator[Reply]:
    table = results.table("inference")
    table = table[(table["channel"] == CHANNELS[0]) & (table["protocol"] == "matched")]
    if table.empty:
        return
    cells, others = along_privacy(results, table["cell"].unique().tolist())
    table = table.assign(error=table["calibration_loss"] ** 0.5, blind=table["variance"] ** 0.5)
    table["gain"], confidence = table["blind"] - table["error"], joint_confidence(len(cells))
    errors, blind, gains = (
        summarise(table, name, ["cell"], limits=(least, 1), confidence=confidence).set_index("cell")
        for name, least in (("error", 0), ("blind", 0), ("gain", -1))
    )
    names = privacy_names(results, cells)
    rows = [
        (
            name,
            shown(_SHARE, *errors.loc[cell, ["value", "low", "high"]]).replace("%", " points"),
            f"{100 * blind['value'][cell]:.1f} points",
        )
        for cell, name in names.items()
    ]
    if leaks := [name for cell, name in names.items() if gains["low"][cell] > 0]:
        place = where(leaks) if NO_PRIVACY in leaks else f"even {where(leaks)}"
        words = f"The server can estimate a site's case mix from its updates, {place}."
    else:
        words = "The attack tried did not clearly learn a site's case mix, which is no protection."
    note = "An ε for each patient does not hide a site's case mix. These intervals cover the seeds."
    columns = ["", "Error in a site's outcome rate", "By guessing the average"]
    yield Reply(words, pd.DataFrame(rows, columns=columns), scope(results, cells[0], others) + note)
