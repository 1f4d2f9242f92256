"""The list of what this user has released, from which the composed ε follows.

It lies beside the secret key, so that it spans studies and working folders.
"""

import fcntl
from dataclasses import asdict, dataclass
from typing import Any

from fedassay.errors import FedassayError
from fedassay.files import check_format, read_json, write_json
from fedassay.privacy.accounting import Mechanism
from fedassay.privacy.composition import Sites
from fedassay.privacy.secret import key_file

LEDGER_FORMAT = 1


@dataclass(frozen=True)
class Entry:
    model: str
    """Digest of the weights. The same model released twice tells no more than once."""
    key: str
    """Tells the secret keys apart, since `origins` are keyed."""
    origins: list[str]
    unit: str | None
    """None for a model without a guarantee."""
    clients: list[dict[str, Any]]
    """Each distinct client's `multiplier`, and the fields of its `Mechanism`."""

    is_replaced: bool = False
    """Whether its ε is for replacing a unit, and not for leaving one out."""

    def sites(self, is_mixed: bool) -> Sites:
        """Among releases of several kinds, ε is for a change within a unit. That replaces the
        unit, which can move a sum twice as far as leaving it out."""
        factor = 2 if is_mixed and self.unit != "row" and not self.is_replaced else 1

        def site(multiplier: float, sensitivity: float = 1, **rest: Any) -> tuple[float, Mechanism]:
            return multiplier, Mechanism(sensitivity=factor * sensitivity, **rest)

        return [site(**client) for client in self.clients]


def record(entry: Entry) -> tuple[list[Entry], int]:
    """Enter a release, and return all from the same records, itself included, and how many cannot
    be matched since they were made under another key. It is entered before anything leaves, so a
    crash can only overstate ε."""
    path = key_file().with_name("releases.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_suffix(".lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        try:
            ledger: Any = (
                read_json(path) if path.exists() else {"format": LEDGER_FORMAT, "releases": []}
            )
            check_format(path, ledger["format"], LEDGER_FORMAT)
            entries = [Entry(**fields) for fields in ledger["releases"]]
        except (ValueError, KeyError, TypeError):
            raise FedassayError(
                f"{path}, the list of your releases, is damaged. Restore it from a backup. If you "
                "delete it, later statements will leave the earlier releases out."
            ) from None
        entries = [*(old for old in entries if old.model != entry.model), entry]
        write_json(path, {"format": LEDGER_FORMAT, "releases": [asdict(one) for one in entries]})
    return _related(entry, entries), sum(one.key != entry.key for one in entries)


def _related(entry: Entry, entries: list[Entry]) -> list[Entry]:
    """A file that was edited, and then renamed, is still linked to its first form."""
    origins = set(entry.origins)
    while True:
        found = [one for one in entries if one is entry or origins & set(one.origins)]
        if origins == (origins := {origin for one in found for origin in one.origins}):
            return found
