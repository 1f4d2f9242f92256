"""A class that a study names."""

from collections.abc import Sequence
from typing import Any

from fedassay.errors import FedassayError, suggest
from fedassay.names import fold
from fedassay.study.methods import MethodSection


def class_index(key: str, named: int | str, class_names: Sequence[str]) -> int:
    """A class by name or, failing that, by number from 0."""
    names = [fold(name) for name in class_names]
    if fold(str(named)) in names:
        return names.index(fold(str(named)))
    if isinstance(named, int) and named < len(names):
        return named
    raise FedassayError(f"{key}: '{named}' is no class. {suggest(named, class_names)}")


def numbered_keywords(
    key: str, section: MethodSection, class_names: Sequence[str]
) -> dict[str, Any]:
    """A method's keywords, with each class that they name as its number."""
    return {
        name: class_index(f"{key}.{name}", value, class_names)
        if name in section.method.classes
        else value
        for name, value in section.keywords.items()
    }
