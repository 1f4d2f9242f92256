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
    identity: str
    """The training's. The same model released twice tells no more than once."""
    origins: list[str]
    unit: str | None
    """None for a model without a guarantee."""
    clients: list[dict[str, Any]]
    """Each distinct client's `multiplier`, and the fields of its `Mechanism`."""

    @property
    def sites(self) -> Sites:
        def site(multiplier: float, **fields: Any) -> tuple[float, Mechanism]:
            return multiplier, Mechanism(**fields)

        return [site(**client) for client in self.clients]


def record(entry: Entry) -> list[Entry]:
    """Enter a release, and return all from the same records, itself included. It is entered before
    anything leaves, so a crash can only overstate ε."""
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
        entries = [*(old for old in entries if old.identity != entry.identity), entry]
        write_json(path, {"format": LEDGER_FORMAT, "releases": [asdict(one) for one in entries]})
    return _related(entry, entries)


def _related(entry: Entry, entries: list[Entry]) -> list[Entry]:
    """A file that was edited, and then renamed, is still linked to its first form."""
    origins = set(entry.origins)
    while True:
        found = [one for one in entries if one is entry or origins & set(one.origins)]
        if origins == (origins := {origin for one in found for origin in one.origins}):
            return found
