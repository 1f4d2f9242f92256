"""The index stage."""

from pathlib import Path

from fedassay.report.index import write_index


def index(results: Path, first: list[str], output: Path) -> None:
    """List every study's report, starting with `first`, and write the scorecard of their claims."""
    write_index(results, first, output)
