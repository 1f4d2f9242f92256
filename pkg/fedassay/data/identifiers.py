"""Columns that identify or name a row, by their headers or by their values."""

import numpy as np
import pandas as pd

from fedassay.data import headers
from fedassay.data.columns import Column
from fedassay.data.headers import is_headed, mentions, names_quantity
from fedassay.errors import FedassayError

FEWEST_NUMBERS = 20
PAST_DOUBT = 100
"""So many values that count or all differ are an identifier under any header."""
_COMMON_NAMES = """
adams ahmed ali allen anderson andersson baker becker bernard bianchi campbell carter chen clark
cohen costa davies davis dubois evans fernandez ferrari fischer garcia gonzalez hall hansen harris
hernandez hoffmann hughes ivanov jackson jansen jensen johnson jones khan kim kowalski kumar lee
lewis li liu lopez martin martinez meyer miller mitchell moore muller murphy müller nelson nguyen
nielsen nowak park patel perez petit ramirez roberts robinson rodriguez rossi russo sanchez santos
sato schmidt schneider scott silva singh smith suzuki tanaka taylor thomas thompson torres wagner
walker wang weber williams wilson wright yilmaz zhang
ahmad alice amy ana andrea andrew anna anne anthony barbara ben carlos carol charles chris
christopher daniel david elena elizabeth emily emma eva fatima george giovanni hannah hans helen
ivan jack james jan jane jean jennifer jessica john jose joseph juan julia karen laura linda lisa
lucas luis margaret maria marie mark mary matthew michael mohamed mohammed muhammad nancy olga
oliver olivia patricia paul pedro peter pierre priya richard robert sara sarah sofia sophie steven
susan wei william
"""
COMMON_NAMES = frozenset(_COMMON_NAMES.split())


def is_headed_as_identifier(column: Column) -> bool:
    pattern = f"{headers.IDENTIFIER}|{headers.NAME}"
    return not column.is_declared and is_headed(column.header, pattern)


def is_identifier(column: Column, units: np.ndarray) -> bool:
    """Whether a model could learn only who a row is, or the rows' order. `units` numbers each
    row's patient, or else the row. What the study declares is no identifier."""
    if column.is_declared:
        return False
    if is_headed(column.header, headers.NAME) or _word_margin(column, units) >= 0:
        return True
    rows = ~column.is_missing[column.codes]
    held = pd.DataFrame({"unit": units, "code": column.codes})[rows].drop_duplicates()["code"]
    distinct = held.nunique() / max(len(held), 1)
    if is_headed_as_identifier(column) and distinct >= 0.5:
        return True
    # A body mass index may differ in every row too.
    numbers = whole_numbers(column)
    if is_headed(column.header, headers.MAYBE_IDENTIFIER) and distinct >= 0.9:
        return numbers is not None or not column.readings.is_number.any()
    if numbers is None or len(held) < 3:
        return False
    values = numbers[held]
    # Each site may count from 1.
    if (np.diff(values) == 1).mean() >= 0.9 and (distinct == 1 or values.max() >= FEWEST_NUMBERS):
        return distinct == 1 or not names_quantity(column.header)
    if distinct == 1 and len(held) >= PAST_DOUBT and (np.diff(np.sort(values)) == 1).mean() >= 0.9:
        return True
    is_candidate = distinct >= 0.95 and len(held) >= FEWEST_NUMBERS
    return is_candidate and not names_quantity(column.header) and _are_issued(column, values)


def is_private_identifier(column: Column, units: np.ndarray) -> bool:
    """As `is_identifier`, but never so that one unit decides it: a column that is not left out by
    its header, or by a margin that no unit can cross, is refused."""
    if column.is_declared or is_headed_as_identifier(column):
        return not column.is_declared
    if (margin := _word_margin(column, units)) >= 0:
        return True
    if margin >= -1 or is_identifier(column, units):
        raise FedassayError(
            f"{column.sheet.path}: column '{column.header}' counts the rows or seems to identify "
            "them, and under privacy no row may decide whether a column is used. If it is a "
            f"feature, declare it in data.columns; otherwise {column.leave_out}."
        )
    return False


def whole_numbers(column: Column) -> np.ndarray | None:
    """Each distinct text's value, if all are plain digits."""
    present = ~column.is_missing
    if column.texts[present].str.fullmatch(r"[0-9]+(?:[.,]0)?").all() and present.any():
        return np.fmin(*column.readings.values.values())
    return None


def are_long_or_even(values: np.ndarray) -> bool:
    """Measurements bunch in the middle or at one end. Issued numbers spread evenly, with an excess
    kurtosis of −1.2, or all have the same many digits."""
    low, high, centred = values.min(), values.max(), values - values.mean()
    is_long = low >= 1e6 and int(np.log10(low)) == int(np.log10(high))
    return bool(is_long or (low >= 1000 and (centred**4).mean() < 2.3 * centred.var() ** 2))


def chance_repeats(values: np.ndarray) -> float:
    """How many of so many whole numbers would repeat another, if drawn evenly from their range.
    Any other distribution gives more."""
    span = np.ptp(values) + 1
    return float(len(values) + span * np.expm1(-len(values) / span))


def _are_issued(column: Column, values: np.ndarray) -> bool:
    repeats = len(values) - len(np.unique(values))
    return bool(
        4 * (repeats + 1) < chance_repeats(values)
        or (np.diff(values) > 0).all()
        or column.texts.str.fullmatch("0[0-9]{2,}").any()
        or are_long_or_even(values)
    )


def _word_margin(column: Column, units: np.ndarray) -> float:
    """At least 0 if the units' words mostly differ, or are people's names. Each unit gives one
    word of its own, so adding or removing a unit moves this by at most 1."""
    is_word = ~column.is_blank & ~column.readings.is_number
    if is_word.sum() < 4:
        return -np.inf
    is_word &= ~column.look_like_quantities
    cells = pd.DataFrame(
        {"unit": units, "text": column.codes, "level": column.level_codes[column.codes]}
    )
    cells = cells.dropna().sort_values("level").drop_duplicates("unit")
    words = column.levels.iloc[cells["text"][is_word[cells["text"]]]].drop_duplicates()
    if mentions(column.header, headers.CLINICAL_CODE):
        return min(len(words) - 0.98 * len(cells), len(words) - PAST_DOUBT)
    names = sum(not COMMON_NAMES.isdisjoint(word.replace(",", " ").split()) for word in words)
    is_place = mentions(column.header, headers.PLACE)
    names *= not is_place or mentions(column.header, "doctor physician surgeon")
    is_named = mentions(column.header, "name names") and not is_place
    return max(
        min(len(words) - 0.5 * len(cells), len(words) - 20),
        min(len(words) - 0.9 * len(cells), len(words) - 8),
        len(words) - 20 if is_named else -np.inf,
        min(names - 0.15 * len(words), names - 5),
    )
