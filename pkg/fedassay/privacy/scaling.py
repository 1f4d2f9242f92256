"""The mean and deviation of columns whose ranges nobody has declared, from noisy histograms."""

from collections.abc import Sequence

import numpy as np

from fedassay.privacy.statistics import Statistics, populated

_POWERS = 4.0 ** np.arange(-15, 26)
MAGNITUDES = np.concatenate([-_POWERS[::-1], _POWERS])
_DOUBT = np.maximum(np.abs(np.log2(np.abs(MAGNITUDES[1:] + MAGNITUDES[:-1]) + 1e-30) - 4) - 8, 0)
DOUBT = np.minimum(_DOUBT / 8, 1.5) * (MAGNITUDES[1:] != -MAGNITUDES[:-1])
"""Noise can lift any bin, and most columns hold zeros or numbers between 0.03 and 2,000."""
BINS = 16


def noisy_moments(
    columns: Sequence[np.ndarray], statistics: Statistics, part: float
) -> list[tuple[float, float]]:
    """Each column is `[rows]`, or `[rows, samples]` for an image's channel, with NaN for missing.

    The first histogram is over signed powers of four. Each of two more has sixteen bins over the
    range that the last found populated, so that a body temperature is resolved as well as an age.
    A value outside counts in the nearest bin. A row is in one bin of each column, so each release
    has sensitivity √columns.
    """
    edges = [MAGNITUDES] * len(columns)
    for stage in range(3):
        exact = np.array(
            [_histogram(*pair, statistics) for pair in zip(columns, edges, strict=True)]
        )
        noisy, deviation = statistics.release(
            f"scaling{stage}", exact, len(columns) ** 0.5, part / 3
        )
        if stage == 0:
            edges = [_span(populated(counts, deviation, DOUBT), MAGNITUDES) for counts in noisy]
        elif stage == 1:
            edges = [_zoomed(*pair, deviation) for pair in zip(noisy, edges, strict=True)]
    return [_moments(*pair, deviation) for pair in zip(noisy, edges, strict=True)]


def _histogram(column: np.ndarray, edges: np.ndarray, statistics: Statistics) -> np.ndarray:
    samples = column.reshape(len(column), -1)
    weights = ~np.isnan(samples) * (statistics.weights[:, None] / samples.shape[1])
    return np.bincount(edges[1:-1].searchsorted(samples.ravel()), weights.ravel(), len(edges) - 1)


def _span(kept: np.ndarray, edges: np.ndarray, margin: float = 0) -> np.ndarray:
    low, high = edges[:-1][kept].min(), edges[1:][kept].max()
    return np.linspace(low - margin, high + margin, BINS + 1)


def _zoomed(counts: np.ndarray, edges: np.ndarray, deviation: float) -> np.ndarray:
    """Where the noise could hide much of the column, a closer look would only lose it."""
    kept = populated(counts, deviation)
    is_clear = counts[kept].sum() > 10 * deviation
    return _span(kept, edges, (edges[1] - edges[0]) / 2) if is_clear else edges


def _moments(counts: np.ndarray, edges: np.ndarray, deviation: float) -> tuple[float, float]:
    """With little signal, these tend to those of an even spread over the range."""
    weights = np.maximum(counts - deviation, 0) + deviation / 10
    centres, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    mean = np.average(centres, weights=weights)
    variance = np.average((centres - mean) ** 2, weights=weights) + width**2 / 12
    return float(mean), float(np.sqrt(variance))
