"""A user's table: a row for each record."""

from pathlib import Path

import numpy as np
import pandas as pd

from fedassay.data import identity
from fedassay.data.columns import DASH, Column, as_levels
from fedassay.data.dataset import Info
from fedassay.data.encoding import CATEGORY, NUMBER, check_size, encode
from fedassay.data.features import MAX_CATEGORIES, departures, fitted_features, private_features
from fedassay.data.public_facts import rests_on_one_unit
from fedassay.data.raw import Raw, Request, class_codes
from fedassay.data.sheets import Sheet, read_sheet
from fedassay.data.splits import SERVER, SPLIT_NAMES, TRAIN, split_records
from fedassay.errors import FedassayError, listed
from fedassay.names import encode_names, fold, natural_order
from fedassay.study.sections.data import ROLES, Data

PARTS = SPLIT_NAMES | {"server": SERVER}
FEW_CLASSES = 5
OFFER = "If it is a quantity, set data.task: regression."

Values = dict[str, np.ndarray]


def read_table(request: Request) -> Raw:
    data, path = request.data, request.files["path"]
    roles, columns = _columns(path, data)
    split = _given_split(roles["split"], roles.get("patient")) if "split" in roles else None
    for role, column in roles.items():
        # 'NA' can name a site or a patient, but not an outcome. The server's rows need no site.
        absent = column.is_missing if role == "label" else (column.texts == "").to_numpy()
        is_excused = (
            role == "site" and split is not None and (split[absent[column.codes]] == SERVER).all()
        )
        if absent.any() and not is_excused:
            raise column.error(absent, f"gives no {role}. Fill it in, or remove the row.")
    labels, class_names = _labels(roles["label"])
    targets = _targets(roles["label"]) if data.is_regression else None
    info, sites, patients = Info(path.name, class_names, independent=data.independent), None, None
    if roles["label"].is_numeric and len(class_names) > FEW_CLASSES:
        info.notes.append(f"The label's {len(class_names)} numbers are unordered classes. {OFFER}")
    if "site" in roles:
        sites, info.site_names = roles["site"].names()
    used = [column for column in columns if data.learns_from(column.header)]
    marks = _marks([column for column in used if not column.is_identifier])
    if "patient" in roles:
        patients, names = roles["patient"].names()
        units, info.names_patients = identity.of_names(names)[patients], True
    else:
        _refuse_undeclared_patients(used)
        telling = [c for c in columns if data.identifies_by(c.header) and _tells_rows_apart(c)]
        units = _row_identities([*telling, *roles.values()], marks)
    split = split_records(data, labels, split, sites, units=units)
    if not (split == TRAIN).any():
        raise FedassayError(f"{path} has no training rows. Check the split, or data.test_fraction.")
    for column in used if data.independent else ():
        _refuse_what_one_unit_decides(column, units)
    values = _describe(used, split == TRAIN, marks, info)
    info.origins = [str(_cells_digest(roles["label"].sheet))]
    if public := request.files.get("server"):
        more, more_labels = _server_rows(public, info, data)
        if targets is not None:
            targets, more_labels = np.append(targets, more_labels), np.zeros(len(more_labels), int)
        values = {name: np.append(values[name], more[name]) for name in values}
        labels, split = (
            np.append(labels, more_labels),
            np.pad(split, (0, len(more_labels)), constant_values=SERVER),
        )
    stacked = np.stack(list(values.values())) if data.independent else None
    inputs = encode(values, info.features)
    given = "split" in roles, bool(data.levels_of(roles["label"].header))
    return Raw(inputs, labels, split, info, sites, patients, units, stacked, targets, *given)


def read_values(sheet: Sheet, types: dict[str, str], data: Data, key: str) -> Values:
    """Further rows of a table whose columns have these `types`."""
    numbers = {name: [-1e30, 1e30] for name, kind in types.items() if kind == NUMBER}
    categories = [name for name in types if name not in numbers]
    typed = data.model_copy(update={"columns": numbers, "categories": categories})
    columns = {name: Column(sheet, sheet.header(name, key), typed) for name in types}
    marks = _marks(list(columns.values()))
    return {name: column.values(marks) for name, column in columns.items()}


def _columns(path: Path, data: Data) -> tuple[dict[str, Column], list[Column]]:
    """The columns that have a role, and all others."""
    named = {role: name for role in ROLES if (name := getattr(data, role))}
    wanted = {name: f"data.{role}" for role, name in named.items()}
    sheet = read_sheet(path, wanted, data.sheet, data.encoding)
    headers = {role: sheet.header(name, f"data.{role}") for role, name in named.items()}
    if len(set(headers.values())) < len(headers):
        raise FedassayError(f"data: {listed(named)} must name different columns. Change one.")
    for key in ("features", "categories", "ignore", "columns"):
        for name in getattr(data, key) or ():
            sheet.header(name, f"data.{key}")
    others = sorted(set(sheet.cells) - set(headers.values()), key=lambda h: natural_order(fold(h)))
    roles = {role: Column(sheet, header, data) for role, header in headers.items()}
    return roles, [Column(sheet, header, data) for header in others]


def _cells_digest(sheet: Sheet) -> int:
    """The same for the same rows in any order, whatever a study makes of them."""
    return int(pd.util.hash_pandas_object(sheet.cells[sorted(sheet.cells)], index=False).sum())


def _refuse_what_one_unit_decides(column: Column, units: np.ndarray) -> None:
    if column.is_declared or column.is_headed_as_identifier:
        return
    remedy = "List it under data.ignore, or declare it in data.columns."
    has_word = (column.levels.notna() & (column.levels != DASH)).to_numpy()
    if not column.is_numeric and rests_on_one_unit(units, has_word[column.codes]):
        raise column.error(has_word, f"is one unit's alone, and would shape the model. {remedy}")
    if column.is_numeric and column.counts_rows:
        raise FedassayError(
            f"{column.sheet.path}: column '{column.header}' counts the rows, so without any one "
            f"of them it would differ in many, which no ε covers. {remedy}"
        )


def _marks(columns: list[Column]) -> set[str]:
    return {mark for column in columns if column.is_numeric for mark in column.readings.marks}


def _tells_rows_apart(column: Column) -> bool:
    """A row number changes when another row goes. Under privacy even a constant counts, since one
    row could make it vary."""
    return not column.is_headed_as_identifier and (column.data.independent or len(column.texts) > 1)


def _row_identities(columns: list[Column], marks: set[str]) -> np.ndarray:
    hashes = np.zeros((2, len(columns[0].codes)), np.uint64)
    for column in columns:
        hashes += column.contents(marks)
    return identity.of_rows(*hashes)


def _server_rows(path: Path, info: Info, data: Data) -> tuple[Values, np.ndarray]:
    assert data.label
    wanted = dict.fromkeys([data.label, *info.columns], "server.path")
    sheet = read_sheet(path, wanted, encoding=data.encoding)
    label = Column(sheet, sheet.header(data.label, "server.path"), data)
    if label.is_missing.any():
        raise label.error(label.is_missing, "gives no label. Fill it in, or remove the row.")
    values = read_values(sheet, info.columns, data, "server.path")
    if data.is_regression:
        return values, _targets(label)
    labels, names = _classes(label)
    return values, class_codes(names, info.class_names, path)[labels]


def _classes(column: Column) -> tuple[np.ndarray, list[str]]:
    if declared := column.data.levels_of(column.header):
        names = encode_names(declared)[1]
        known = {level: n for n, level in enumerate(as_levels(pd.Series(names)))}
        if (unknown := ~column.levels.isin(known).to_numpy()).any():
            raise column.error(unknown, "is not among the classes in data.columns. Correct either.")
        return column.levels.map(known).to_numpy(np.int64)[column.codes], names
    if not column.is_numeric:
        return column.names()
    values, codes = np.unique(column.numbers(set()), return_inverse=True)
    return codes[column.codes], [f"{value:.15g}" for value in values]


def _targets(column: Column) -> np.ndarray:
    if not column.is_numeric:
        raise column.error(
            ~column.is_missing, "is no number, as a regression needs. Correct it, or data.task."
        )
    return column.values(set())


def _labels(column: Column) -> tuple[np.ndarray, list[str]]:
    if column.data.is_regression:
        return np.zeros(len(column.codes), np.int64), [column.header]
    labels, names = _classes(column)
    offer = f" {OFFER}" if column.is_numeric else ""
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


def _refuse_undeclared_patients(columns: list[Column]) -> None:
    for column in columns:
        if column.names_patients_again:
            raise FedassayError(
                f"{column.sheet.path}: column '{column.header}' seems to name patients with "
                "several rows, who would be in both training and test. Set data.patient: "
                f"{column.header}, or list the column under data.ignore."
            )


def _given_split(column: Column, patient: Column | None) -> np.ndarray:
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


def _describe(columns: list[Column], train: np.ndarray, marks: set[str], info: Info) -> Values:
    """Give `info` the features and its notes, and return the values that the features read."""
    values, fitted = {}, [column for column in columns if not column.is_identifier]
    private = [c for c in columns if info.independent and not c.is_headed_as_identifier]
    for column in (column for column in columns if column in fitted or column in private):
        own = column.values(marks)
        features = fitted_features(column, own, train) if column in fitted else []
        info.features += features
        info.private_features += private_features(column) if column in private else []
        info.notes += departures(column, own)
        check_size(len(train), info.features)
        check_size(len(train), info.private_features)
        if features or column in private:
            values[column.header] = own
            info.columns[column.header] = NUMBER if column.is_numeric else CATEGORY
    if not info.features or (info.independent and not private):
        raise FedassayError(f"data: {info.description} has no column to learn from. Add one.")
    varying = {feature["column"] for feature in info.features}
    left_out = {
        "Columns that only identify a row are left out": [c for c in columns if c not in fitted],
        "Columns that never vary in training are left out": [
            c for c in fitted if c.header not in varying
        ],
        "Private runs leave these out by their headers, unless data.columns declares them": [
            c for c in fitted if info.independent and c not in private
        ],
        "Private runs go by headers, and keep these unless data.ignore lists them": [
            c for c in private if c not in fitted
        ],
    }
    info.notes += [
        f"{why}: {listed(c.header for c in some)}." for why, some in left_out.items() if some
    ]
    return values
