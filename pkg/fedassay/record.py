"""What one trained phase leaves behind: named columns, in groups."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from fedassay.files import atomic, check_format

RECORD_FORMAT = 1

Record = dict[str, dict[str, np.ndarray]]
"""`run` holds scalars; `rounds` and `clients` a value for each; `decisions` is `[rounds, clients]`;
`predictions` has a row for each test record; `observed` and `activity` are there when asked for."""


def save_record(record: Record, path: Path) -> None:
    arrays = {f"{g}/{name}": v for g, group in record.items() for name, v in group.items()}
    with atomic(path) as scratch:
        np.savez(scratch, allow_pickle=False, format=RECORD_FORMAT, **arrays)


def load_record(path: Path) -> Record:
    record: Record = defaultdict(dict)
    with np.load(path) as file:
        check_format(path, int(file["format"]), RECORD_FORMAT)
        for key in file:
            group, _, name = key.partition("/")
            if name:
                record[group][name] = file[key]
    return record
