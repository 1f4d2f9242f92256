"""A table's label, site, patient and split."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fedassay.data import sentinels
from fedassay.data.columns import Column, as_levels
from fedassay.data.features import MAX_CATEGORIES
from fedassay.data.sheets import Sheet
from fedassay.data.splits import SERVER, SPLIT_NAMES
from fedassay.errors import FedassayError
from fedassay.names import encode_names, fold

PARTS = SPLIT_NAMES | {"server": SERVER}
OFFER = "If it is a quantity, set data.task: regression."


def labelled(label: Column) -> tuple[Sheet, list[str]]:
    """The sheet as though its rows without a label were not there, and a note if there were any."""
    sheet, absent = label.sheet, label.is_missing[label.codes]
    if not absent.any():
        return sheet, []
    if absent.all():
        raise label.error(
            label.is_missing, "gives no label, nor does any other. Name another column."
        )
    if (~label.is_missing).sum() == 1:
        raise label.error(
            label.is_missing,
            "gives no label, and all other rows have the same one. If it means 'no', write that.",
        )
    note = (
        f"{absent.sum():,} of {len(absent):,} rows have no label, and are left out. The first is "
        f"{sheet.place(int(absent.argmax())).removeprefix(f'{sheet.path.parent}/')}."
    )
    return replace(sheet, cells=sheet.cells[~absent]), [note]


def refuse_unnamed(role: str, column: Column, split: np.ndarray | None) -> None:
    """'NA' can name a site or a patient. The server's rows need no site."""
    absent = (column.texts == "").to_numpy()
    is_excused = (
        role == "site" and split is not None and (split[absent[column.codes]] == SERVER).all()
    )
    if absent.any() and not is_excused:
        raise column.error(absent, f"gives no {role}. Fill it in, or remove the row.")


def classes_of(column: Column) -> tuple[np.ndarray, list[str]]:
    if declared := column.data.levels_of(column.header):
        names = encode_names(declared)[1]
        known = {level: n for n, level in enumerate(as_levels(pd.Series(names)))}
        if (unknown := ~column.levels.isin(known).to_numpy()).any():
            raise column.error(unknown, "is not among the classes in data.columns. Correct either.")
        return column.levels.map(known).to_numpy(np.int64)[column.codes], names
    # '3+' is a class of its own.
    if column.readings.is_bound.any() or not column.is_numeric:
        return column.names()
    values, codes = np.unique(column.numbers(set()), return_inverse=True)
    return codes[column.codes], [f"{value:.15g}" for value in values]


def targets_of(column: Column) -> np.ndarray:
    if not column.is_numeric:
        raise column.error(
            ~column.is_missing, "is no number, as a regression needs. Correct it, or data.task."
        )
    return column.values(set())


def labels_of(column: Column) -> tuple[np.ndarray, list[str]]:
    if column.data.is_regression:
        return np.zeros(len(column.codes), np.int64), [column.header]
    labels, names = classes_of(column)
    offer = f" {OFFER}" if column.holds_numbers else ""
    if len(names) > MAX_CATEGORIES:
        raise FedassayError(
            f"data.label: column '{column.header}' of {column.sheet.path} has {len(names):,} "
            f"values, and the limit is {MAX_CATEGORIES} classes. Name a column of classes.{offer}"
        )
    if (lone := np.bincount(labels)[labels] == 1).any() and not column.is_declared_categorical:
        raise column.error(
            np.isin(np.arange(len(column.texts)), column.codes[lone]),
            "is the only record of its class. Correct it or remove the row; if it is meant, "
            f"list the column under data.categories.{offer}",
        )
    return labels, names


def refuse_sentinel_labels(column: Column) -> None:
    if column.holds_numbers:
        sentinels.refuse(column, sentinels.sentinels(column, column.values(set())))


def given_split(column: Column, patient: Column | None) -> np.ndarray:
    parts = np.array([PARTS.get(fold(text), -1) for text in column.texts])
    if (parts < 0).any():
        raise column.error(
            parts < 0, "is no part of a split. Write train, validation, test or server."
        )
    split = parts[column.codes]
    if patient:
        patients = patient.names()[0]
        crossing = split != split[np.unique(patients, return_index=True)[1]][patients]
        if (crossing := crossing & (patient.texts != "").to_numpy()[patient.codes]).any():
            raise patient.error(
                np.isin(np.arange(len(patient.texts)), patient.codes[crossing]),
                "has rows on both sides of the split. Keep each patient on one side, or remove "
                "data.split to have one drawn. If sites reuse numbers, prefix them with the site.",
            )
    return split
