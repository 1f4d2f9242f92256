"""A user's table: a row for each record."""

import numpy as np

from fedassay.data.columns import MAX_CATEGORIES, Column
from fedassay.data.dataset import Info
from fedassay.data.raw import SPLIT_NAMES, TRAIN, Raw, Request, draw_split
from fedassay.data.sheets import read_sheet
from fedassay.errors import FedassayError, listed
from fedassay.names import fold, natural_order

MAX_FEATURE_VALUES = 500_000_000
ROLES = ("label", "site", "patient", "split")


def read_table(request: Request) -> Raw:
    data, path = request.data, request.files["path"]
    named = {role: name for role in ROLES if (name := getattr(data, role))}
    wanted = {name: f"data.{role}" for role, name in named.items()}
    sheet = read_sheet(path, wanted, data.sheet, data.encoding)
    columns = {
        header: Column(sheet, header, data)
        for header in sorted(sheet.cells.columns, key=lambda header: natural_order(fold(header)))
    }
    roles = {role: columns[sheet.header(name, f"data.{role}")] for role, name in named.items()}
    if len({column.header for column in roles.values()}) < len(roles):
        raise FedassayError(f"data: {listed(named)} must name different columns. Change one.")
    for name in data.categories:
        sheet.header(name, "data.categories")
    unused = {sheet.header(name, "data.ignore") for name in data.ignore}
    unused |= {column.header for column in roles.values()}
    for role, column in roles.items():
        # 'NA' can name a site or a patient, but not an outcome.
        if (
            absent := column.is_missing if role == "label" else (column.texts == "").to_numpy()
        ).any():
            raise column.error(absent, f"gives no {role}. Fill it in, or remove the row.")

    labels, class_names = _labels(roles["label"])
    info = Info(path.name, class_names)
    sites = patients = None
    if "site" in roles:
        sites, info.site_names = roles["site"].names()
    if "patient" in roles:
        patients = roles["patient"].names()[0]
    else:
        _refuse_undeclared_patients([c for h, c in columns.items() if h not in unused])
    if "split" in roles:
        split = _given_split(roles["split"], roles.get("patient"), patients)
    else:
        split = draw_split(data, labels, sites, patients)
    if not (split == TRAIN).any():
        raise FedassayError(f"{path} has no training rows. Check the split, or data.test_fraction.")
    inputs = _features([c for h, c in columns.items() if h not in unused], split == TRAIN, info)
    return Raw(inputs, labels, split, info, sites, patients)


def _labels(column: Column) -> tuple[np.ndarray, list[str]]:
    if column.is_numeric:
        values, codes = np.unique(column.numbers(set()), return_inverse=True)
        labels, names = codes[column.codes], [f"{value:.15g}" for value in values]
    else:
        labels, names = column.names()
    if len(names) > MAX_CATEGORIES:
        raise FedassayError(
            f"data.label: column '{column.header}' of {column.sheet.path} has {len(names):,} "
            f"values, and the limit is {MAX_CATEGORIES} classes. Name a column of classes."
        )
    if (lone := np.bincount(labels)[labels] == 1).any() and not column.is_declared_categorical:
        raise column.error(
            np.isin(np.arange(len(column.texts)), column.codes[lone]),
            "is the only record of its class. Correct it or remove the row; if it is meant, "
            "list the column under data.categories.",
        )
    return labels, names


def _refuse_undeclared_patients(columns: list[Column]) -> None:
    for column in columns:
        if column.names_patients_again:
            raise FedassayError(
                f"{column.sheet.path}: column '{column.header}' seems to name patients with "
                "several rows, who would be in both training and test. Set data.patient: "
                f"{column.header}, or list the column under data.ignore."
            )


def _given_split(column: Column, patient: Column | None, patients: np.ndarray | None) -> np.ndarray:
    parts = np.array([SPLIT_NAMES.get(fold(text), -1) for text in column.texts])
    if (parts < 0).any():
        raise column.error(parts < 0, "is no part of a split. Write train, validation or test.")
    split = parts[column.codes]
    if patient and patients is not None:
        crossing = split != split[np.unique(patients, return_index=True)[1]][patients]
        if crossing.any():
            raise patient.error(
                np.isin(np.arange(len(patient.texts)), patient.codes[crossing]),
                "has rows on both sides of the split. Keep each patient on one side, or remove "
                "data.split to have one drawn. If sites reuse numbers, prefix them with the site.",
            )
    return split


def _features(columns: list[Column], train: np.ndarray, info: Info) -> np.ndarray:
    if identifiers := [column.header for column in columns if column.is_identifier]:
        info.notes.append(f"Columns that only identify a row are left out: {listed(identifiers)}.")
    columns = [column for column in columns if not column.is_identifier]
    marks = {mark for column in columns if column.is_numeric for mark in column.readings.marks}
    features, headers = [], [column.header for column in columns]
    while columns:
        for values, how in columns.pop(0).features(train, marks):
            features.append(values)
            info.features.append(how)
            if len(features) * len(train) > MAX_FEATURE_VALUES:
                raise FedassayError(
                    f"data: {info.description} encodes to over {MAX_FEATURE_VALUES:,} values, "
                    "which is the limit. List columns under data.ignore, or keep fewer rows."
                )
    if not features:
        raise FedassayError(f"data: {info.description} has no column to learn from. Add one.")
    used = {how["column"] for how in info.features}
    if constant := [header for header in headers if header not in used]:
        info.notes.append(f"Columns that never vary in training are left out: {listed(constant)}.")
    return np.stack(features, axis=1, dtype=np.float32)
