"""The plot stage."""

from pathlib import Path

from fedassay.analysis.results import Results
from fedassay.figures.render import render


def plot(description: Path, results: Path, folder: Path, output: Path) -> None:
    """Draw the figure of `output`'s name. The user's code is sought from `folder`, the study's."""
    described = Results.described(results, description, figures=[output.stem])
    render(described, output.stem, output.parent, folder)
