"""How far each training has come, for `fedassay status`. A marker is a file with one line."""

import fcntl
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fedassay.plugins import plain_message

FINISHED = "finished"


@contextmanager
def running(markers: Sequence[Path], is_first: bool = True) -> Iterator[None]:
    """The first rank holds the lock, so a killed job cannot seem to run on. Any rank can fail."""
    with ExitStack() as stack:
        for marker in markers if is_first else ():
            mark(marker, "interrupted")
            fcntl.lockf(stack.enter_context(marker.open("r+")), fcntl.LOCK_EX)
        try:
            yield
        except Exception as error:
            for marker in markers:
                mark(marker, f"failed: {plain_message(error) or repr(error)}")
            raise


def mark(marker: Path, state: str) -> None:
    marker.parent.mkdir(parents=True, exist_ok=True)
    marker.write_text(state, encoding="utf-8")


def read_marker(marker: Path) -> str:
    try:
        with marker.open(encoding="utf-8") as file:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return file.read() or "interrupted"
    except FileNotFoundError:
        return "waiting"
    except (BlockingIOError, PermissionError):
        return "running"
