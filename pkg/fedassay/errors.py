"""The one kind of error that users are meant to see."""

import difflib
from collections.abc import Iterable


class FedassayError(Exception):
    """Bad input. The message names the cause and the remedy, and is shown without a traceback."""


def suggest(typed: object, choices: Iterable[str]) -> str:
    """The remedy for a name that does not exist: the nearest valid one, or else all of them."""
    by_folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(typed).casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean '{by_folded[nearest[0]]}'?"
    return f"Use one of: {listed(by_folded.values(), most=30)}."


def listed(items: Iterable[object], most: int = 5) -> str:
    words = [str(item) for item in items]
    more = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + more
