"""The page over all studies in a folder, and the scorecard of their claims."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fedassay.analysis.results import Results, write_table
from fedassay.errors import FedassayError
from fedassay.report.html import verdicts, write_page

SCORECARD = [
    *("study", "claim", "published", "value", "low", "high"),
    *("data", "scale", "verdict", "finding"),
]


def write_index(results: Path, first: Sequence[str], path: Path) -> None:
    """Every study that has a report, starting with those named `first`."""
    reported = sorted(page.parent.name for page in path.parent.glob("*/report.html"))
    studies = [
        Results(results / name)
        for name in dict.fromkeys([*first, *reported])
        if _is_whole(results / name)
    ]
    claims = pd.concat([verdicts(found).assign(study=found.folder.name) for found in studies])
    write_table(claims.reindex(columns=SCORECARD), path.with_name("scorecard.csv"))
    write_page("index.html", path, studies=[(s.folder.name, s.study, verdicts(s)) for s in studies])


def _is_whole(folder: Path) -> bool:
    """A study that is being rebuilt lacks some of its tables."""
    try:
        results = Results(folder)
        return all(results.file(table).exists() for table in results.study["tables"])
    except (FileNotFoundError, FedassayError):
        return False
