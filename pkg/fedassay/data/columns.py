"""What each column of a user's table means, and the features that it becomes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fedassay.data.numbers import MISSING, Readings
from fedassay.data.raw import standardise
from fedassay.data.sheets import Sheet
from fedassay.errors import FedassayError
from fedassay.names import encode_names, fold
from fedassay.study.sections.data import Data

MAX_CATEGORIES = 100
_QUANTITY = r"[^\pL\pN]{0,3}[0-9][0-9.,' ]*[^0-9]{0,8}"
_DATE_OR_TIME = (
    r"(?:[0-9]{1,4}[-/. ](?:[0-9]{1,2}|\pL{3,9})[-/. ,]+[0-9]{1,4}"
    r"|\pL{3,9}\.? [0-9]{1,2},? [0-9]{4}|[0-9]{1,2}:[0-9]{2}).*"
)
_IDENTIFIER = r"(?:.*[^a-z])?(?:id|index|row|no|nr|number|mrn)\.?|(?:patient|record|case)(?:id)?|#"
_PATIENT = r"(?:patient|subject|participant|person)[ _.-]?(?:id|no|nr|number|code)?\.?|mrn"
_FEWEST_PATIENTS = 10
_LARGEST_NUMBER = 1e30

Feature = tuple[np.ndarray, dict[str, Any]]


@dataclass(frozen=True)
class Column:
    """Most work is done once for each distinct text: `texts[codes]` is the column."""

    sheet: Sheet
    header: str
    data: Data

    @cached_property
    def _factorised(self) -> tuple[np.ndarray, pd.Series]:
        codes, texts = self.sheet.cells[self.header].factorize()
        return codes, pd.Series(texts)

    @property
    def codes(self) -> np.ndarray:
        return self._factorised[0]

    @property
    def texts(self) -> pd.Series:
        return self._factorised[1]

    @cached_property
    def readings(self) -> Readings:
        return Readings(self.texts)

    @cached_property
    def is_missing(self) -> np.ndarray:
        # Beside '+', a dash is a test's result.
        markers = MISSING - ({"-", "–"} if (self.texts == "+").any() else set())
        markers |= {marker.strip().lower() for marker in self.data.missing}
        return self.texts.str.lower().isin(markers).to_numpy(bool)

    @cached_property
    def is_declared_categorical(self) -> bool:
        return fold(self.header) in map(fold, self.data.categories)

    def error(self, which: np.ndarray, problem: str) -> FedassayError:
        """An error about the first cell whose text is among `which`."""
        first = int(which[self.codes].argmax())
        text = self.texts.iloc[self.codes[first]]
        return FedassayError(
            f"{self.sheet.path}, row {self.sheet.cells.index[first]}, column '{self.header}': "
            f"{repr(text[:60]) if text else 'an empty cell'} {problem}"
        )

    @cached_property
    def is_numeric(self) -> bool:
        """Whether all is numbers. A mixture is an error, never silently categories."""
        if self.is_declared_categorical:
            return False
        present = ~self.is_missing
        numbers, words = present & self.readings.is_number, present & ~self.readings.is_number
        if numbers.any() and words.any():
            are_words = words & ~self._look_like_quantities
            if numbers[self.codes].sum() < are_words[self.codes].sum():
                raise self.error(
                    numbers,
                    "is a number among words. Correct it, or list the column under "
                    "data.categories or data.ignore.",
                )
            raise self.error(
                words,
                "is not a number, unlike the rest. Correct it, list it under data.missing, "
                "or list the column under data.categories or data.ignore.",
            )
        return bool(numbers.any())

    def numbers(self, file_marks: set[str]) -> np.ndarray:
        """Each distinct text's value. `file_marks` are the marks that other columns prove."""
        readings = self.readings
        mark = self._decimal_mark(file_marks)
        if (wrong := np.isnan(readings.values[mark]) & ~self.is_missing).any():
            raise self.error(
                wrong, f"is not a number where the decimal mark is '{mark}'. Use one mark."
            )
        values = np.where(self.is_missing, np.nan, readings.values[mark])
        if (huge := np.abs(values) > _LARGEST_NUMBER).any():
            raise self.error(huge, "is too large. Correct it, or list it under data.missing.")
        return values

    def _decimal_mark(self, file_marks: set[str]) -> str:
        readings, delimiter = self.readings, self.sheet.delimiter
        doubtful = self.texts[readings.is_ambiguous]
        all_points = bool(doubtful.str.contains(".", regex=False).all())
        if delimiter is None and all_points and "," not in readings.marks:
            return "."
        if self.data.decimal:
            return self.data.decimal
        if readings.marks:
            return max(".,", key=lambda mark: readings.only_with[mark][self.codes].sum())
        if delimiter and len(file_marks) == 1:
            return min(file_marks)
        if doubtful.empty or (all_points and delimiter != ";" and "," not in file_marks):
            return "."
        raise self.error(
            readings.is_ambiguous,
            "could have a decimal mark or a thousands separator. Set data.decimal to '.' or ','.",
        )

    def names(self) -> tuple[np.ndarray, list[str]]:
        """The column as categories that ignore letter case and stray spaces."""
        return encode_names(self.texts.to_numpy()[self.codes])

    @cached_property
    def is_identifier(self) -> bool:
        """A row number or a code for each row, from which a model could only learn the order."""
        if self.is_declared_categorical or len(self.texts) < len(self.codes):
            return False
        if re.fullmatch(_IDENTIFIER, fold(self.header)):
            # A body mass index may differ in every row too.
            whole = [values % 1 == 0 for values in self.readings.values.values()]
            return not (self.readings.is_number & ~np.any(whole, axis=0)).any()
        if not self.readings.is_number.any():
            return not self._look_like_quantities.any()
        return bool((np.diff(self.readings.values["."]) == 1).all())

    @property
    def names_patients_again(self) -> bool:
        """Whether it seems to name patients, some of whom have several rows."""
        return (
            bool(re.fullmatch(_PATIENT, fold(self.header)))
            and not self.is_declared_categorical
            and _FEWEST_PATIENTS <= len(self.texts) < len(self.codes)
        )

    @cached_property
    def _look_like_quantities(self) -> np.ndarray:
        return self.texts.str.fullmatch(f"{_QUANTITY}|{_DATE_OR_TIME}").to_numpy(bool)

    def features(self, train: np.ndarray, file_marks: set[str]) -> Iterator[Feature]:
        if self.is_numeric:
            return self._numeric_features(train, file_marks)
        return self._categorical_features(train)

    def _numeric_features(self, train: np.ndarray, file_marks: set[str]) -> Iterator[Feature]:
        values = self.numbers(file_marks)[self.codes]
        absent = np.isnan(values)
        if absent[train].all():
            return
        median = float(np.median(values[train & ~absent]))
        scaled, (how,) = standardise(
            np.where(absent, median, values)[:, None], train, [self.header]
        )
        # No weight is learnt for a constant, so other values in test rows would only add noise.
        if np.ptp(scaled[train]):
            yield scaled[:, 0], how | {"if_missing": median}
        if absent[train].any():
            yield absent, {"column": self.header, "is_missing": True}

    def _categorical_features(self, train: np.ndarray) -> Iterator[Feature]:
        if self.is_missing.all():
            return
        quantities = self._look_like_quantities & ~self.is_missing
        if not self.is_declared_categorical and quantities.sum() > (~self.is_missing).sum() / 2:
            raise self.error(
                quantities,
                "looks like a date, or a number with a unit. Write the column as plain numbers, "
                "or list it under data.categories or data.ignore.",
            )
        codes, names = encode_names(self.texts.where(~self.is_missing, "").map(fold))
        codes = codes[self.codes]
        if len(levels := np.unique(codes[train])) > MAX_CATEGORIES:
            raise FedassayError(
                f"{self.sheet.path}: column '{self.header}' has {len(levels):,} categories, and "
                f"the limit is {MAX_CATEGORIES}. If it names patients or sites, set data.patient "
                "or data.site; otherwise list it under data.ignore."
            )
        for level in levels if len(levels) > 1 else []:
            how = {"equals": names[level]} if names[level] else {"is_missing": True}
            yield codes == level, {"column": self.header, **how}
