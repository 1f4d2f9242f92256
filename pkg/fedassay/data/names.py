"""Names that people type: of columns, sites and classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def fold(name: str) -> str:
    """What two spellings of one name have in common."""
    return tidy(name).casefold()


def encode_names(typed: Iterable[str]) -> tuple[np.ndarray, list[str]]:
    """Number the distinct names in natural order, each under its commonest spelling."""
    typed = list(typed)
    spelling: dict[str, str] = {}
    counts = Counter(typed)
    for name, _ in counts.most_common():
        spelling.setdefault(fold(name), tidy(name))
    code = {key: n for n, key in enumerate(sorted(spelling, key=natural_order))}
    codes = {name: code[fold(name)] for name in counts}
    return np.array([codes[name] for name in typed], np.int64), [spelling[key] for key in code]


def natural_order(name: str) -> tuple[list[str | int], str]:
    """Sorts 'site 2' before 'site 10'."""
    parts = re.split(r"(\d{1,18})", name)
    return [int(part) if n % 2 else part for n, part in enumerate(parts)], name
