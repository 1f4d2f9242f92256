"""One self-contained page with a study's results."""

import base64
from collections.abc import Sequence
from pathlib import Path

import jinja2
import pandas as pd

from fedassay.analysis.results import Results
from fedassay.analysis.statistics import summarise
from fedassay.figures.style import source_line
from fedassay.files import write_text

TEMPLATE = Path(__file__).with_name("report.html")
MEANS = {"accuracy": "Accuracy", "loss": "Loss"}
WORST = {
    "epsilon": "Worst ε",
    "epsilon_region": "Worst ε against regional sums",
    "delta": "δ",
    "k_star": "K* (a score, no guarantee)",
}


def write_report(results: Results, figures: Sequence[str], path: Path) -> None:
    cells = results.study["cells"]
    page = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True, trim_blocks=True).render(
        study=results.study,
        source=source_line(results),
        summary=_summary(results),
        notes=dict.fromkeys(note for cell in cells for note in cell["data"]["notes"]),
        sections={section for cell in cells for section in cell["settings"]},
        figures=[
            {
                "name": name,
                "png": base64.b64encode((path.parent / f"{name}.png").read_bytes()).decode(),
                "caption": (path.parent / f"{name}.txt").read_text("utf-8"),
            }
            for name in figures
        ],
    )
    write_text(path, page)


def _summary(results: Results) -> pd.DataFrame:
    runs = results.table("runs")
    cells = runs.groupby("cell")
    summary = cells[results.varied].first()
    for column, label in MEANS.items():
        summary[label] = [
            f"{row.value:.3f}" + (f" [{row.low:.3f}, {row.high:.3f}]" if row.seeds > 1 else "")
            for row in summarise(runs, column, ["cell"]).itertuples()
        ]
    for column, label in WORST.items():
        if column in runs:
            summary[label] = [f"{v:,.6g}" if pd.notna(v) else "none" for v in cells[column].max()]
    return summary
