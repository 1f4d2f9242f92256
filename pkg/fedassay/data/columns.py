"""What each column of a user's table means, and its values."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from fedassay.data.encoding import level_codes
from fedassay.data.identity import mixed, of_names
from fedassay.data.numbers import MISSING, Readings, as_markers
from fedassay.data.sheets import Sheet
from fedassay.errors import FedassayError, listed
from fedassay.names import encode_names, fold
from fedassay.study.sections.data import Data, is_among

_QUANTITY = r"[^\pL\pN]{0,3}[0-9][0-9.,' ]*[^0-9]{0,8}"
_CODE_AND_WORD = r"\(?[0-9]+ ?[_=:.)-] ?\pL+"
"""As '1_yes' or '2 = male', which are no numbers with a unit."""
_DATE_OR_TIME = (
    r"(?:[0-9]{1,4}[-/. ](?:[0-9]{1,2}|\pL{3,9})[-/. ,]+[0-9]{1,4}"
    r"|\pL{3,9}\.? [0-9]{1,2},? [0-9]{4}|[0-9]{1,2}:[0-9]{2}).*"
)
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
        levels = self.data.levels_of(self.header)
        is_result = DASH in map(fold, levels) if levels else (self.texts == "+").any()
        return self.is_blank | (self._is_dash & (not is_result))

    @cached_property
    def _is_dash(self) -> np.ndarray:
        return self.texts.isin(["-", "–"]).to_numpy(bool)

    @cached_property
    def is_blank(self) -> np.ndarray:
        """Missing, whatever the other rows hold."""
        is_blank = self.texts.str.lower().isin(MISSING - {"-", "–"}).to_numpy(bool)
        if markers := self.data.missing_in(self.header):
            return is_blank | as_markers(self.texts).isin(as_markers(pd.Series(markers))).to_numpy()
        return is_blank

    @cached_property
    def is_declared_categorical(self) -> bool:
        return is_among(self.header, self.data.categories) or bool(self.data.levels_of(self.header))

    @property
    def is_categorical(self) -> bool:
        """Whatever its cells hold."""
        return self.is_declared_categorical or self.header in self.sheet.worded

    def error(self, which: np.ndarray, problem: str) -> FedassayError:
        """An error about the first cell whose text is among `which`, which lists the next few."""
        first = int(which[self.codes].argmax())
        text, *others = self.texts[which]
        quoted = (repr(other[:30]) if other else "an empty cell" for other in others)
        return FedassayError(
            f"{self.sheet.place(first)}, column '{self.header}': "
            f"{repr(text[:60]) if text else 'an empty cell'} {problem}"
            + (f" Likewise {listed(quoted, 3)}." if others else "")
        )

    @cached_property
    def is_numeric(self) -> bool:
        """Whether all is numbers. A mixture is an error, never silently categories. Bounds without
        a plain number, such as '<65' and '≥65', are categories."""
        if self.is_categorical:
            return False
        present = ~self.is_missing
        numbers, words = present & self.readings.is_plain, present & ~self.readings.is_number
        has_range = self.data.range_of(self.header) is not None
        if not (numbers.any() or has_range):
            return not present.any()
        if words.any():
            are_words = words & ~self.look_like_quantities
            if not has_range and numbers[self.codes].sum() < are_words[self.codes].sum():
                raise self.error(
                    numbers,
                    "is a number among words. Correct it, or list the column under "
                    f"data.categories, or {self.leave_out}.",
                )
            raise self.error(
                words,
                "is not a number, unlike the rest. Correct it, list it under data.missing, "
                f"or list the column under data.categories, or {self.leave_out}.",
            )
        return True

    @property
    def holds_numbers(self) -> bool:
        """As `is_numeric`, but a mixture is no error."""
        return self.has_no_words and self.is_numeric

    @property
    def has_no_words(self) -> bool:
        return bool((self.readings.is_number | self.is_missing).all())

    @property
    def leave_out(self) -> str:
        """How, as the end of a remedy. The label cannot be left out."""
        if is_among(self.header, [self.data.label or ""]):
            return "write its values all as numbers or all as words"
        return "take it out of data.features" if self.data.features else "list it under data.ignore"

    def numbers(self, file_marks: set[str]) -> np.ndarray:
        """Each distinct text's value. `file_marks` are the marks that other columns prove."""
        readings = self.readings
        mark = self.decimal_mark(file_marks)
        if (wrong := np.isnan(readings.values[mark]) & ~self.is_missing).any():
            raise self.error(
                wrong, f"is not a number where the decimal mark is '{mark}'. Use one mark."
            )
        values = np.where(self.is_missing, np.nan, readings.values[mark])
        if (huge := np.abs(values) > _LARGEST_NUMBER).any():
            raise self.error(huge, "is too large. Correct it, or list it under data.missing.")
        return values

    def decimal_mark(self, file_marks: set[str]) -> str:
        readings, delimiter = self.readings, self.sheet.delimiter
        doubtful = self.texts[readings.is_ambiguous & ~self.is_missing]
        all_points = bool(doubtful.str.contains(".", regex=False).all())
        if delimiter is None and all_points and "," not in readings.marks:
            return "."
        if self.data.decimal:
            # Without the cell that has a comma, these would have been read with a point.
            pointed = readings.is_ambiguous & self.texts.str.contains(".", regex=False).to_numpy()
            is_tipped = delimiter is None and self.data.decimal == "," and self.data.independent
            if is_tipped and (pointed := pointed & ~self.is_missing).any():
                raise self.error(
                    pointed,
                    "could have a decimal point, in a column with decimal commas. Store the "
                    "column as numbers, or write it without thousands separators.",
                )
            return self.data.decimal
        if readings.marks:
            mark = max(".,", key=lambda mark: readings.only_with[mark][self.codes].sum())
        elif delimiter and len(file_marks) == 1:
            mark = min(file_marks)
        elif doubtful.empty or (all_points and delimiter != ";" and "," not in file_marks):
            mark = "."
        else:
            raise self._ambiguous()
        # Under privacy no other row may turn '1.250' from 1.25 into 1250. So such a cell has one
        # reading, by its own text and the file's separator, and other rows can only refuse it.
        is_comma = doubtful.str.contains(",", regex=False) & (delimiter == ";")
        if self.data.independent and (is_comma != (mark == ",")).any():
            raise self._ambiguous()
        return mark

    def _ambiguous(self) -> FedassayError:
        return self.error(
            self.readings.is_ambiguous,
            "could have a decimal mark or a thousands separator. Set data.decimal to '.' or ','.",
        )

    def names(self) -> tuple[np.ndarray, list[str]]:
        """The column as categories that ignore letter case and stray spaces."""
        return encode_names(self.texts.to_numpy()[self.codes])

    @property
    def is_declared(self) -> bool:
        return self.is_declared_categorical or self.data.range_of(self.header) is not None

    @cached_property
    def look_like_quantities(self) -> np.ndarray:
        are_like = self.texts.str.fullmatch(_QUANTITY) & ~self.texts.str.fullmatch(_CODE_AND_WORD)
        return (are_like.to_numpy(bool) | self.look_like_dates) & ~self.readings.is_bound

    @cached_property
    def look_like_dates(self) -> np.ndarray:
        # A pattern with Unicode's letters is slow to compile, and most columns have no candidate.
        if not self.texts.str.fullmatch(_DATE_OR_TIME.replace(r"\pL", "[^0-9]")).any():
            return np.zeros(len(self.texts), bool)
        return self.texts.str.fullmatch(_DATE_OR_TIME).to_numpy(bool)

    @cached_property
    def levels(self) -> pd.Series:
        """Each distinct text as a level, or NaN. Whether a dash is missing depends on the other
        rows, so here it is a level."""
        return as_levels(self.texts).where(~self.is_blank)

    def values(self, file_marks: set[str]) -> np.ndarray:
        """Each row's number, or the code of its level."""
        return (self.numbers(file_marks) if self.is_numeric else self.level_codes)[self.codes]

    def contents(self, file_marks: set[str]) -> tuple[np.ndarray, np.ndarray]:
        """Two hashes of each row's cell. The first survives saving the file another way, and is 0
        for a missing cell. The second tells apart all that a feature could."""
        if self.holds_numbers:
            exact = numbers = self.numbers(file_marks)
        else:
            exact, numbers = self.level_codes, self.readings.values["."]
        # To twelve digits, which a spreadsheet keeps.
        rounded = (numbers + 0.0).view(np.uint64) + 2**11 >> 12
        loose = np.where(np.isnan(numbers), exact.view(np.uint64), rounded)
        header = of_names([self.header])
        loose = np.where(self.is_blank | self._is_dash, 0, mixed(header, loose))
        return loose[self.codes], mixed(header, (exact + 0.0).view(np.uint64))[self.codes]

    @cached_property
    def level_codes(self) -> np.ndarray:
        return np.where(self.is_blank, np.nan, level_codes(self.levels.fillna("")))


def proven_marks(columns: Iterable[Column]) -> set[str]:
    return {mark for column in columns if column.holds_numbers for mark in column.readings.marks}


def as_levels(texts: pd.Series) -> pd.Series:
    """Without letter case, and without the '.0' that a whole number gains in some exports."""
    return texts.map(fold).str.replace(r"^(-?[0-9]+)[.,]0$", r"\1", regex=True)
