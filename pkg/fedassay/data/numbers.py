"""Numbers as people write them: 1,234.5 or 1.234,5 or 1 234,5. Nothing ambiguous is guessed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

MISSING = {"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "<na>", "?", "-", "–", "—", "."}
_SPACES = " '’\u00a0\u202f"


def _parse(texts: pd.Series, decimal: str) -> np.ndarray:
    """NaN for each text that is no finite number under this decimal mark."""
    other = "," if decimal == "." else "."
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{other}{_SPACES}][0-9]{{3}})+"
    digits = rf"(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    valid = texts.str.fullmatch(rf"[-+−]?(?:{digits})(?:[eE][-+]?[0-9]+)?").to_numpy(bool)
    plain = texts[valid].str.replace(f"[{other}{_SPACES}]", "", regex=True)
    values = np.full(len(texts), np.nan)
    values[valid] = plain.str.replace(",", ".").str.replace("−", "-").astype("float64[pyarrow]")
    return np.where(np.isfinite(values), values, np.nan)


@dataclass(frozen=True)
class Readings:
    """A column's distinct texts, each read with a decimal point and with a decimal comma."""

    texts: pd.Series

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        return {mark: _parse(self.texts, mark) for mark in ".,"}

    @cached_property
    def is_number(self) -> np.ndarray:
        return np.isfinite(self.values["."]) | np.isfinite(self.values[","])

    @cached_property
    def only_with(self) -> dict[str, np.ndarray]:
        """For each mark, the texts that are numbers under it alone."""
        return {mark: self.is_number & np.isnan(self.values[other]) for mark, other in (".,", ",.")}

    @property
    def marks(self) -> set[str]:
        """The decimal marks that some text proves."""
        return {mark for mark, proves in self.only_with.items() if proves.any()}

    @cached_property
    def is_ambiguous(self) -> np.ndarray:
        return np.abs(self.values["."] - self.values[","]) > 0
