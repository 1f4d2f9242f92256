"""A class that a study names."""

from collections.abc import Sequence

from fedassay.errors import FedassayError, suggest
from fedassay.names import fold


def class_index(key: str, named: int | str, class_names: Sequence[str]) -> int:
    """A class by name or, failing that, by number from 0."""
    names = [fold(name) for name in class_names]
    if fold(str(named)) in names:
        return names.index(fold(str(named)))
    if isinstance(named, int) and named < len(names):
        return named
    raise FedassayError(f"{key}: '{named}' is no class. {suggest(named, class_names)}")
