"""Why `fedassay init` leaves a column out, whenever it was recorded."""

import math
import re

import numpy as np
import pandas as pd

from fedassay.data import headers
from fedassay.data.columns import Column
from fedassay.data.features import MAX_CATEGORIES
from fedassay.data.headers import mentions
from fedassay.data.identifiers import is_headed_as_identifier, whole_numbers
from fedassay.data.sources.table import Table
from fedassay.errors import FedassayError, listed
from fedassay.names import fold

MOST_MISSING = 0.9
_CALENDAR = {
    "(?:.*[^a-z])?hour(?!s)": (23, 24),
    "(?:.*[^a-z])?min(?!utes|s)": (59,),
    "(?:.*[^a-z])?(?:week)?day(?!s)": (6, 7, 31),
    "(?:.*[^a-z])?month(?!s)": (12,),
}
"""The header of each part of a date or time, and its highest values."""
_UNREADABLE = "cannot be read as it is: list it, and `fedassay check` says why"
_FAULTS = {
    "seems to identify": "may be an identifier",
    "with a unit": "numbers with a unit, or dates",
    "is not a number, unlike": "words among its numbers: list it, and `fedassay check` shows them",
    "data.decimal": "its decimal mark is unclear: set `decimal`",
}


def unusable(column: Column, table: Table, sites: np.ndarray | None) -> str | None:
    """These reasons quote no cell, since a study may be shown to others."""
    present = ~column.is_missing
    filled = present[column.codes].mean()
    if files := column.sheet.lacking.get(column.header):
        return f"not in {listed((file.name for file in files), 3)}"
    if not present.any():
        return "empty"
    if column.levels[present].head(100).nunique() == 1 and filled == 1:
        return "constant"
    if _is_date(column):
        return "a date or a time"
    if not column.is_declared and _is_free_text(column):
        return "free text"
    if is_headed_as_identifier(column) or column in table.identifiers:
        return "an identifier or a name"
    is_lettered = not column.texts.str.contains("[0-9]").any()
    if (
        is_lettered
        and present.sum() > MAX_CATEGORIES
        and not mentions(column.header, headers.CLINICAL_CODE)
    ):
        return "may be names: it has very many different words"
    if sites is not None and (why := _follows_sites(column, sites)):
        return why
    if filled < 1 - MOST_MISSING:
        return f"{math.floor(100 * (1 - filled))}% missing"
    try:
        table.check(column)
    except FedassayError as error:
        return next((why for sign, why in _FAULTS.items() if sign in str(error)), _UNREADABLE)
    return None


def _is_date(column: Column) -> bool:
    texts = column.texts[~column.is_missing]
    if column.is_categorical:
        return False
    is_packed = texts.str.fullmatch(r"(?:19|20)[0-9]{2}[01][0-9][0-3][0-9]").all()
    is_named = mentions(column.header, "date datetime timestamp dob") or (
        fold(column.header).endswith("date") and texts.str.contains("[0-9]{2}").all()
    )
    if (numbers := whole_numbers(column)) is not None:
        last = np.nanmax(numbers, where=~column.is_missing & (numbers != 99), initial=0)
        for part, ends in _CALENDAR.items():
            is_named |= bool(re.match(part, fold(column.header))) and last in ends
    return bool(column.look_like_dates[~column.is_missing].mean() > 0.5 or is_packed or is_named)


def _is_free_text(column: Column) -> bool:
    texts = column.texts[~column.is_missing]
    if mentions(column.header, headers.CLINICAL_CODE) or column.readings.is_number.mean() > 0.5:
        return False
    is_varied = len(texts) >= max(10, 0.2 * (~column.is_missing)[column.codes].sum())
    is_named = mentions(column.header, "note notes comment comments remarks text")
    is_wordy = texts.str.count(" ").mean() >= 1.5
    return (is_varied and is_wordy) or (is_named and len(texts) > 5)


def _follows_sites(column: Column, sites: np.ndarray) -> str | None:
    pairs = pd.DataFrame({"site": sites, "text": column.codes}).value_counts()

    def is_told_by(key: str, other: str) -> bool:
        left = len(sites) - pairs.groupby(key).max().sum()
        varies = len(sites) - pairs.groupby(other).sum().max()
        groups = pairs.index.get_level_values(key).nunique()
        return bool(left <= 0.02 * varies and varies > 0 and 3 * groups <= len(sites))

    if is_told_by("site", "text"):
        return "another column of sites: it is the same throughout each"
    return (
        "another column of sites: each value belongs to one" if is_told_by("text", "site") else None
    )
