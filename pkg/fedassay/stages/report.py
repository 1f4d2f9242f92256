"""The report stage."""

from pathlib import Path

from fedassay.analysis.results import Results
from fedassay.report.page import write_report


def report(results: Path, output: Path) -> None:
    """Put a study's summary, and the figures beside `output`, on one page."""
    write_report(Results(results), output)
