"""The export stage."""

from pathlib import Path

import pandas as pd
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

from fedassay.analysis.results import read_table
from fedassay.files import atomic, write_text
from fedassay.stages.workspace import EXPORTS

MOST_PRINTED_ROWS = 1000
_MATHS = {
    "±": "pm",
    "∞": "infty",
    "ε": "varepsilon",
    "δ": "delta",
    "σ": "sigma",
    "α": "alpha",
    "η": "eta",
}
SIGNS = str.maketrans(
    {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "−": "$-$", "–": "--"}
    | {sign: f"$\\{name}$" for sign, name in _MATHS.items()}
)


def export(results: Path, tables: list[str], output: Path) -> None:
    """Write the tables as Parquet, and the short ones also as LaTeX and Excel, beside `output`."""
    for name in tables:
        table = read_table(results / f"{name}.csv")
        parquet, latex, workbook = (output.with_name(f"{name}{suffix}") for suffix in EXPORTS)
        with atomic(parquet) as scratch:
            table.to_parquet(scratch, index=False)
        if len(table) <= MOST_PRINTED_ROWS:
            write_text(latex, as_latex(table))
            with atomic(workbook) as scratch:
                _write_workbook(table, name, scratch)
        else:
            latex.unlink(missing_ok=True)
            workbook.unlink(missing_ok=True)


def as_latex(table: pd.DataFrame) -> str:
    """A booktabs `tabular`. Braces around text keep a leading `[` or `*` from being read as part of
    the line break before it."""
    style = table.style.hide().format_index(_cell, escape="latex", axis="columns")
    style.format(_cell, na_rep="--", escape="latex")
    return style.to_latex(hrules=True)


def _cell(value: object) -> str:
    if isinstance(value, str):
        return f"{{{' '.join(value.split()).translate(SIGNS)}}}"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _write_workbook(table: pd.DataFrame, name: str, path: Path) -> None:
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        printable = table.replace(ILLEGAL_CHARACTERS_RE, " ", regex=True)
        printable.to_excel(writer, sheet_name=name, index=False, freeze_panes=(1, 0))
        for row in writer.sheets[name].iter_rows():
            for cell in row:
                # openpyxl takes text that starts with '=' for a formula, and '#N/A' for an error.
                if cell.data_type in "fe":
                    cell.data_type = "s"
