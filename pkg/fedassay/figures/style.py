"""One look for all figures: colour-blind-safe, and legible at the width of a paper's column."""

import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fedassay.analysis.results import Results, write_table
from fedassay.errors import listed
from fedassay.files import atomic, write_text

OKABE_ITO = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
MARKERS = "osD^vPX*"
COLUMN_INCHES = 3.5
NOTHING = "Nothing to draw."
RC: Any = {
    "font.size": 8,
    "axes.titlesize": 8,
    "legend.fontsize": 7.5,
    "legend.frameon": False,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    # Names come from users, and a dollar sign is only a dollar sign.
    "text.parse_math": False,
}


@dataclass(frozen=True)
class Drawn:
    figure: Figure
    table: pd.DataFrame
    """Exactly what is plotted."""
    caption: str


def nothing_to_draw(reason: str) -> Drawn:
    """For what only the results can tell. The report leaves such a figure out."""
    figure = Figure(figsize=(COLUMN_INCHES, 0.8))
    figure.suptitle(wrap(reason, 55))
    return Drawn(figure, pd.DataFrame({"value": [np.nan]}), f"{NOTHING} {reason}.")


def colours(count: int) -> list[Any]:
    if count <= len(OKABE_ITO):
        return list(OKABE_ITO[:count])
    return list(mpl.colormaps["viridis"](np.linspace(0, 0.9, count)))


def wrap(text: object, width: int) -> str:
    return textwrap.fill(str(text), width, max_lines=4, placeholder="…", break_on_hyphens=False)


def source_line(results: Results) -> str:
    study = results.study
    data = listed(dict.fromkeys(cell["data"]["description"] for cell in study["cells"]), 3)
    scale = f" Scale: {study['scale']}." if study["scale"] else ""
    return f"Data: {data}.{scale} Seeds: {len(study['seeds'])}."


def save(drawn: Drawn, results: Results, stem: Path) -> None:
    """As PDF and PNG, with the table that it plots and its caption."""
    figure, source = drawn.figure, source_line(results)
    width, height = figure.get_size_inches()
    footer = textwrap.fill(source, int(width * 21))
    band = 0.06 + 0.11 * len(footer.splitlines())
    figure.set_size_inches(width, height + band)
    share = band / (height + band)
    figure.set_layout_engine("constrained", rect=(0, share, 1, 1 - share))
    figure.text(0.01, 0.04 / (height + band), footer, fontsize=6, color="#555555", va="bottom")
    for suffix, metadata in ((".pdf", {"CreationDate": None}), (".png", None)):
        with atomic(stem.with_suffix(suffix)) as scratch:
            figure.savefig(scratch, metadata=metadata)
    write_table(drawn.table, stem.with_suffix(".csv"))
    write_text(stem.with_suffix(".txt"), f"{drawn.caption} {source}\n")
