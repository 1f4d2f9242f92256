"""Stata, SPSS and SAS files, read by pyreadstat into cells of text."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedassay.errors import FedassayError
from fedassay.study.table_files import value_catalogue

FORMATS = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS portable", "read_por"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS transport", "read_xport"),
}

ValueLabels = dict[str, dict[str, str]]
"""For each column that has any, the label of each code."""


def read_statistical(
    path: Path, encoding: str, check_size: Callable[[Path, int, int], None]
) -> tuple[pd.DataFrame, ValueLabels]:
    """What the file declares missing is empty, and its dates are written as dates."""
    import pyreadstat

    kind, reader = FORMATS[path.suffix.lower()]
    read = getattr(pyreadstat, reader)
    # These files name their own encoding, but old ones may name the wrong one.
    options: Any = {} if encoding == "utf-8" or reader == "read_por" else {"encoding": encoding}
    try:
        _, about = read(path, metadataonly=True, **options)
        check_size(path, about.number_rows or 0, about.number_columns)
        frame, about = read(path, **options)
        labels = about.variable_value_labels
        if catalogue := value_catalogue(path):
            formats = pyreadstat.read_sas7bcat(catalogue, **options)[1].value_labels
            labels = {name: formats.get(own, {}) for name, own in about.variable_to_label.items()}
    except (
        pyreadstat.ReadstatError,
        pyreadstat.PyreadstatError,
        ValueError,
        OverflowError,
    ) as error:
        raise FedassayError(
            f"{path} cannot be read as a {kind} file ({error}). Export it again, or name its "
            "encoding, such as data.encoding: cp1252."
        ) from None
    check_size(path, *frame.shape)
    types = about.readstat_variable_types
    cells = pd.DataFrame({name: _texts(frame[name], types[name]) for name in frame})
    coded = {
        name: dict(
            zip(_texts(pd.Series([*own]), types[name]), map(str.strip, own.values()), strict=True)
        )
        for name, own in labels.items()
        if own
    }
    return cells.set_axis(cells.index + 1), coded


def _texts(values: pd.Series, stored_as: str) -> pd.Series:
    def text(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        # Stata's 2.3 is single precision, and would read as 2.299999952.
        return str(np.float32(value) if stored_as == "float" else value).removesuffix(".0")

    codes, distinct = values.factorize()
    return (
        pd.Series([*map(text, distinct.tolist()), ""], dtype="str")
        .iloc[codes]
        .set_axis(values.index)
    )
