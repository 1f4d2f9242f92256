"""Numbers as people write them: 1,234.5 or 1.234,5 or 1 234,5. Nothing ambiguous is guessed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

MISSING = {"", "na", "n/a", "#n/a", "n.a.", "nan", "null", "<na>", "?", "-", "–", "—", "."}
UNKNOWN = (
    r"unknown|unk|missing|refused|declined|no answer|no data|n\.?[dkr]\.?|n/[dk]|pending"
    r"|(?:don'?t|do not) know|not (?:known|done|given|stated|asked|available|applicable|\w+ed)"
)
"""Words that stand among numbers for one that is missing."""
_BOUND = r"^(?:[<>]=?|=[<>]|[≤≥⩽⩾＜＞])\s*|\s*\+$"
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


def as_markers(texts: pd.Series) -> pd.Series:
    """So that '-999' stands for '−999.0' too. In '99.000' the point may part thousands."""
    plain = texts.str.strip().str.lower().str.replace("−", "-").str.replace(",", ".")
    return plain.str.replace(r"^(-?[0-9]+)\.(?:0{1,2}|0{4,})$", r"\1", regex=True)


@dataclass(frozen=True)
class Readings:
    """A column's distinct texts, each read with a decimal point and with a decimal comma.

    A bound such as `> 89`, `<0.01` or `90+` reads as its number."""

    texts: pd.Series

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        if not self.texts.str.contains("[0-9]").any():
            return dict.fromkeys(".,", np.full(len(self.texts), np.nan))
        if self.texts.str.fullmatch("[0-9]{0,15}").all():
            return dict.fromkeys(".,", pd.to_numeric(self.texts).to_numpy(float))
        return {mark: _parse(self._bare, mark) for mark in ".,"}

    @cached_property
    def _bare(self) -> pd.Series:
        return self.texts.str.replace(_BOUND, "", regex=True)

    @cached_property
    def is_bound(self) -> np.ndarray:
        return self.is_number & self.texts.str.contains(_BOUND).to_numpy(bool)

    @cached_property
    def is_plain(self) -> np.ndarray:
        return self.is_number & ~self.is_bound

    def with_points(self, mark: str) -> pd.Series:
        """The texts, with each number under `mark` given a point and no thousands separator."""
        other = "," if mark == "." else "."
        plain = self.texts.str.replace(f"[{other}{_SPACES}]", "", regex=True).str.replace(",", ".")
        return plain.where(np.isfinite(self.values[mark]), self.texts)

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
