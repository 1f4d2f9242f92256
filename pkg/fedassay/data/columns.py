"""What each column of a user's table means, and its values."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fedassay.data.encoding import level_codes
from fedassay.data.identity import mixed, of_names
from fedassay.data.numbers import MISSING, Readings
from fedassay.data.sheets import Sheet
from fedassay.errors import FedassayError
from fedassay.names import encode_names, fold
from fedassay.study.sections.data import Data

_QUANTITY = r"[^\pL\pN]{0,3}[0-9][0-9.,' ]*[^0-9]{0,8}"
_DATE_OR_TIME = (
    r"(?:[0-9]{1,4}[-/. ](?:[0-9]{1,2}|\pL{3,9})[-/. ,]+[0-9]{1,4}"
    r"|\pL{3,9}\.? [0-9]{1,2},? [0-9]{4}|[0-9]{1,2}:[0-9]{2}).*"
)
_IDENTIFIER = r"(?:.*[^a-z])?(?:id|index|row|no|nr|number|mrn)\.?|(?:patient|record|case)(?:id)?|#"
_SURE_IDENTIFIER = (
    r"(?:.*[^a-z])?(?:id|mrn)|#|unnamed: [0-9]+|rownames|obs|(?:patient|record|case|row)(?:id)?"
    r"|(?:(?:patient|record|case|row|serial)[ _.-]?)?(?:index|no|nr|number)\.?"
)
_PATIENT = r"(?:patient|subject|participant|person)[ _.-]?(?:id|no|nr|number|code)?\.?|mrn"
_FEWEST_PATIENTS = 10
_LARGEST_NUMBER = 1e30
DASH = "-"


@dataclass(frozen=True, eq=False)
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
        return self._is_blank | (self._is_dash & ~(self.texts == "+").any())

    @cached_property
    def _is_dash(self) -> np.ndarray:
        return self.texts.isin(["-", "–"]).to_numpy(bool)

    @cached_property
    def _is_blank(self) -> np.ndarray:
        """Missing, whatever the other rows hold."""
        markers = MISSING - {"-", "–"} | {marker.strip().lower() for marker in self.data.missing}
        return self.texts.str.lower().isin(markers).to_numpy(bool)

    @cached_property
    def is_declared_categorical(self) -> bool:
        is_listed = fold(self.header) in map(fold, self.data.categories)
        return is_listed or bool(self.data.levels_of(self.header))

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
        has_range = self.data.range_of(self.header) is not None
        if (numbers.any() or has_range) and words.any():
            are_words = words & ~self.look_like_quantities
            if not has_range and numbers[self.codes].sum() < are_words[self.codes].sum():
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
        return not words.any()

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
        # Under privacy, one row's '1,5' may not turn another's '1.250' from 1.25 into 1250.
        proven = readings.marks | file_marks
        if (
            self.data.independent
            and len(doubtful)
            and "," in proven
            and (all_points or "." in proven)
        ):
            raise self._ambiguous()
        if readings.marks:
            return max(".,", key=lambda mark: readings.only_with[mark][self.codes].sum())
        if delimiter and len(file_marks) == 1:
            return min(file_marks)
        if doubtful.empty or (all_points and delimiter != ";" and "," not in file_marks):
            return "."
        raise self._ambiguous()

    def _ambiguous(self) -> FedassayError:
        return self.error(
            self.readings.is_ambiguous,
            "could have a decimal mark or a thousands separator. Set data.decimal to '.' or ','.",
        )

    def names(self) -> tuple[np.ndarray, list[str]]:
        """The column as categories that ignore letter case and stray spaces."""
        return encode_names(self.texts.to_numpy()[self.codes])

    @cached_property
    def is_identifier(self) -> bool:
        """A row number or a code for each row, from which a model could only learn the order."""
        if self.is_declared or len(self.texts) < len(self.codes):
            return False
        if re.fullmatch(_IDENTIFIER, fold(self.header)):
            # A body mass index may differ in every row too.
            whole = [values % 1 == 0 for values in self.readings.values.values()]
            return not (self.readings.is_number & ~np.any(whole, axis=0)).any()
        if not self.readings.is_number.any():
            return not self.look_like_quantities.any()
        return self.counts_rows

    @property
    def counts_rows(self) -> bool:
        steps = np.diff(self.readings.values["."][self.codes])
        return bool((steps == 1).all())

    @property
    def is_headed_as_identifier(self) -> bool:
        """Under privacy the header alone decides, since one row could tip `is_identifier`."""
        return not self.is_declared and bool(re.fullmatch(_SURE_IDENTIFIER, fold(self.header)))

    @property
    def is_declared(self) -> bool:
        return self.is_declared_categorical or self.data.range_of(self.header) is not None

    @property
    def names_patients_again(self) -> bool:
        """Whether it seems to name patients, some of whom have several rows."""
        return (
            bool(re.fullmatch(_PATIENT, fold(self.header)))
            and not self.is_declared_categorical
            and _FEWEST_PATIENTS <= len(self.texts) < len(self.codes)
        )

    @cached_property
    def look_like_quantities(self) -> np.ndarray:
        return self.texts.str.fullmatch(f"{_QUANTITY}|{_DATE_OR_TIME}").to_numpy(bool)

    @cached_property
    def levels(self) -> pd.Series:
        """Each distinct text as a level, or NaN. Whether a dash is missing depends on the other
        rows, so here it is a level."""
        return as_levels(self.texts).where(~self._is_blank)

    def values(self, file_marks: set[str]) -> np.ndarray:
        """Each row's number, or the code of its level."""
        return (self.numbers(file_marks) if self.is_numeric else self._level_codes)[self.codes]

    def contents(self, file_marks: set[str]) -> tuple[np.ndarray, np.ndarray]:
        """Two hashes of each row's cell. The first survives saving the file another way, and is 0
        for a missing cell. The second tells apart all that a feature could."""
        is_numbers = (self.readings.is_number | self.is_missing).all()
        if is_numbers and not self.is_declared_categorical:
            exact = numbers = self.numbers(file_marks)
        else:
            exact, numbers = self._level_codes, self.readings.values["."]
        # To twelve digits, which a spreadsheet keeps.
        rounded = (numbers + 0.0).view(np.uint64) + 2**11 >> 12
        loose = np.where(np.isnan(numbers), exact.view(np.uint64), rounded)
        header = of_names([self.header])
        loose = np.where(self._is_blank | self._is_dash, 0, mixed(header, loose))
        return loose[self.codes], mixed(header, (exact + 0.0).view(np.uint64))[self.codes]

    @cached_property
    def _level_codes(self) -> np.ndarray:
        return np.where(self._is_blank, np.nan, level_codes(self.levels.fillna("")))


def as_levels(texts: pd.Series) -> pd.Series:
    """Without letter case, and without the '.0' that a whole number gains in some exports."""
    return texts.map(fold).str.replace(r"^(-?[0-9]+)[.,]0$", r"\1", regex=True)
