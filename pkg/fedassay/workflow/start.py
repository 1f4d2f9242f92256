"""What happens once on the submitting host, before the first job."""

import fcntl
import os

from fedassay.errors import FedassayError
from fedassay.privacy.secret import share_key
from fedassay.workflow.paths import WORK
from fedassay.workflow.session import Session


def start(session: Session) -> None:
    _lock_folder()
    plans = list(session.plans.values())
    settings = [cell.settings for plan in plans for cell in plan.study.cells]
    if any(one.privacy and not one.data.is_public for one in settings):
        share_key()
    session.software.prepare(plans)


def _lock_folder() -> None:
    """The lock is never released, so it ends with this process, however that ends."""
    WORK.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.lockf(
            os.open(WORK / "lock", os.O_CREAT | os.O_WRONLY, 0o666), fcntl.LOCK_EX | fcntl.LOCK_NB
        )
    except (BlockingIOError, PermissionError):
        raise FedassayError(
            "fedassay is already running in this folder. Wait for it, or use another folder."
        ) from None
