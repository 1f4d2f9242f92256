"""The features that a table's column becomes: from its training rows, or under privacy without
looking at any."""

import numpy as np
import pandas as pd

from fedassay.data.columns import DASH, Column, as_levels
from fedassay.data.encoding import SIGNS, Feature, ranged, standardised, unscaled
from fedassay.errors import FedassayError, listed
from fedassay.names import natural_order

MAX_CATEGORIES = 100


def private_features(column: Column) -> list[Feature]:
    """They follow from the column's name and type, and from the study."""
    if declared := _declared(column):
        return declared
    if column.is_numeric:
        return [unscaled(column.header), _missing(column)]
    return [{"column": column.header, "signs": SIGNS}]


def fitted_features(column: Column, values: np.ndarray, train: np.ndarray) -> list[Feature]:
    """No weight is learnt for a constant, so what never varies in training is left out."""
    if declared := _declared(column):
        return declared
    return _numeric(column, values[train]) if column.is_numeric else _categorical(column, train)


def departures(column: Column, values: np.ndarray) -> list[str]:
    """A note on the cells that lie outside what the study declares."""
    if bounds := column.data.range_of(column.header):
        outside, fate = (values < bounds[0]) | (values > bounds[1]), "are clamped to its range"
    elif levels := _declared_levels(column):
        outside = (~column.levels.isin(levels).to_numpy() & ~column.is_missing)[column.codes]
        fate = "count as none of its levels"
    else:
        return []
    if outside.any() and outside.sum() == (~column.is_missing[column.codes]).sum():
        raise FedassayError(
            f"data.columns: no cell of '{column.header}' fits what is declared. It holds "
            f"{listed(column.texts[~column.is_missing], 3)}. Correct the declaration."
        )
    note = f"{outside.sum():,} cells of '{column.header}' do not fit data.columns, and {fate}."
    return [note] if outside.any() else []


def _declared(column: Column) -> list[Feature]:
    if bounds := column.data.range_of(column.header):
        return [ranged(column.header, *bounds), _missing(column)]
    levels = _declared_levels(column)
    missing = _missing(column) | ({} if DASH in levels else {"or": DASH})
    return [*(_level(column, level) for level in levels), missing] if levels else []


def _declared_levels(column: Column) -> list[str]:
    declared = pd.Series(column.data.levels_of(column.header), dtype="str")
    return as_levels(declared).unique().tolist() if len(declared) else []


def _numeric(column: Column, values: np.ndarray) -> list[Feature]:
    absent, features = np.isnan(values), []
    if absent.all():
        return []
    median = float(np.median(values[~absent]))
    if np.ptp(filled := np.where(absent, median, values)):
        features.append(standardised(column.header, filled) | {"if_missing": median})
    return [*features, _missing(column)] if absent.any() else features


def _categorical(column: Column, train: np.ndarray) -> list[Feature]:
    quantities = column.look_like_quantities & ~column.is_missing
    if not column.is_declared_categorical and quantities.sum() > (~column.is_missing).sum() / 2:
        raise column.error(
            quantities,
            "looks like a date, or a number with a unit. Write the column as plain numbers, "
            "or list it under data.categories or data.ignore.",
        )
    found = column.levels.where(~column.is_missing, "").iloc[np.unique(column.codes[train])]
    levels = sorted(set(found), key=natural_order)
    if len(levels) > MAX_CATEGORIES:
        raise FedassayError(
            f"{column.sheet.path}: column '{column.header}' has {len(levels):,} categories, and "
            f"the limit is {MAX_CATEGORIES}. If it names patients or sites, set data.patient "
            "or data.site; otherwise list it under data.ignore, or its levels in data.columns."
        )
    missing = _missing(column) | ({} if DASH in levels else {"or": DASH})
    return [_level(column, level) if level else missing for level in levels] if levels[1:] else []


def _level(column: Column, level: str) -> Feature:
    return {"column": column.header, "equals": level}


def _missing(column: Column) -> Feature:
    return {"column": column.header, "is_missing": True}
