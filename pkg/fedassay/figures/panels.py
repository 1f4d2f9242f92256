"""A grid of panels for any sweep: one key on the x axis, one as colour, the others as panels."""

import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from fedassay.analysis.statistics import summarise
from fedassay.figures.style import COLUMN_INCHES, MARKERS, colours, wrap

MOST_PANELS = 24
MOST_TICKS = 30
INTERVALS = "Means over seeds, with 95% Student-t intervals."
SYMBOLS = {"epsilon": "ε", "noise_multiplier": "σ", "alpha": "α"}

Kind = Literal["curve", "line", "scatter", "points", "bars"]


@dataclass(frozen=True)
class Metric:
    column: str
    label: str
    log: bool = False
    worst: bool = False
    """Show the largest value, not the mean: a mean of guarantees is no guarantee."""
    margin: str | None = None
    reference: float | None = None
    limits: tuple[float, float] = (-math.inf, math.inf)
    """What the quantity can be. An interval is drawn no further."""


@dataclass(frozen=True)
class Layout:
    x: str
    hue: str | None = None
    facets: Sequence[str] = ()
    kind: Kind = "points"
    x_label: str | None = None
    log_x: bool = False


def beside(table: pd.DataFrame, keys: Sequence[str], x: str, **options: Any) -> Layout:
    """With `x` given, colour by the defence or a key that names things; the rest make panels."""

    def unfitness(key: str) -> tuple[bool, bool, int]:
        return not key.startswith("defence"), is_numeric(table[key]), table[key].nunique()

    keys = [key for key in keys if key != x and table[key].nunique() > 1]
    hue = min(reversed(keys), key=unfitness, default=None)
    return Layout(x, hue, [key for key in keys if key != hue], **options)


def along_sweep(table: pd.DataFrame, keys: Sequence[str]) -> Layout:
    """Put the key with the most values on the x axis, a numeric one if there is any."""
    keys = [key for key in keys if table[key].nunique() > 1] or keys or ["cell"]
    x = max(keys, key=lambda key: (_is_scale(table[key]), table[key].nunique()))
    if not _is_scale(table[x]):
        return beside(table, keys, x)
    log_x = bool(table[x].min() > 0 and table[x].max() >= 10 * table[x].min())
    return beside(table, keys, x, kind="line", log_x=log_x)


def over_sweep(table: pd.DataFrame, keys: Sequence[str], hue: str, kind: Kind) -> Layout:
    """With `hue` given, put the key with the most values on the x axis."""
    keys = [key for key in keys if table[key].nunique() > 1]
    if not keys:
        return Layout(hue, kind=kind, x_label="")
    x = max(keys, key=lambda key: table[key].nunique())
    return Layout(x, hue, [key for key in keys if key != x], kind)


def _is_scale(column: pd.Series) -> bool:
    return is_numeric(column) and column.nunique() > 2


def is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)


def draw_panels(
    table: pd.DataFrame, metrics: Sequence[Metric], layout: Layout, also_by: Sequence[str] = ()
) -> tuple[Figure, pd.DataFrame]:
    if not (defined := [m for m in metrics if table[m.column].notna().any()]):
        figure = Figure(figsize=(COLUMN_INCHES, 0.8))
        figure.suptitle(wrap(f"{metrics[0].label}: not defined for any run", 55))
        return figure, pd.DataFrame({"metric": [metrics[0].column], "value": np.nan})
    metrics = defined
    by = [*layout.facets, *filter(None, [layout.hue]), layout.x, *also_by]
    summary = pd.concat(_summary(table, m, by).assign(metric=m.column) for m in metrics)
    summary = summary[[*by, "metric", "value", "low", "high", "seeds"]]
    hues = list(summary[layout.hue].unique()) if layout.hue else [None]
    xs = list(summary[layout.x].unique())
    inches = (
        0.12 * min(len(xs), MOST_TICKS) * max(2, len(hues))
        if layout.kind in ("points", "bars")
        else 0
    )
    figure, panels = grid(summary, layout.facets, len(metrics), min(max(inches, 2.2), 6.2))
    first: dict[Metric, Axes] = {}
    for axes, rows, row, is_left in panels:
        metric = metrics[row]
        axes.sharey(first.setdefault(metric, axes))
        for place, (hue, colour) in enumerate(zip(hues, colours(len(hues)), strict=True)):
            own = rows[rows["metric"] == metric.column]
            own = own[own[layout.hue] == hue] if layout.hue else own
            _draw_series(axes, own, metric, layout, xs, place, len(hues), colour)
        axes.set_ylabel(wrap(metric.label, 28) if is_left else "")
    # Only now are the shared limits known.
    for axes, _, row, _ in panels:
        _finish_axes(axes, metrics[row], layout, xs, row == len(metrics) - 1)
    if layout.hue:
        _legend(figure, layout, hues)
    return figure, summary


def grid(
    table: pd.DataFrame,
    facets: Sequence[str],
    depth: int,
    panel_width: float,
    panel_height: float = 1.9,
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame, int, bool]]]:
    """`depth` panels under one another for each facet: (axes, its rows, which one, is leftmost)."""
    groups = list(_facets(table, facets))
    left_out = len(groups) - MOST_PANELS
    groups = groups[:MOST_PANELS]
    most = max(1, int(7 / panel_width))
    columns = math.ceil(len(groups) / math.ceil(len(groups) / most))
    rows = math.ceil(len(groups) / columns) * depth
    size = (max(COLUMN_INCHES, columns * panel_width + 0.5), rows * panel_height + 0.5)
    figure = Figure(figsize=size, layout="constrained")
    if left_out > 0:
        figure.supxlabel(f"{left_out} more panels are in the figure's CSV only.", fontsize=7)
    cells = figure.add_gridspec(rows, columns)
    panels: list[tuple[Axes, pd.DataFrame, int, bool]] = []
    for place, (title, own) in enumerate(groups):
        block, column = divmod(place, columns)
        for row in range(depth):
            # Only the lowest panel labels its ticks.
            above = panels[-1][0] if row else None
            axes = figure.add_subplot(cells[block * depth + row, column], sharex=above)
            axes.set_title("" if row else "\n".join(wrap(t, int(panel_width * 15)) for t in title))
            panels.append((axes, own, row, column == 0))
    return figure, panels


def _facets(table: pd.DataFrame, facets: Sequence[str]) -> Iterator[tuple[list[str], pd.DataFrame]]:
    if not facets:
        yield [], table
        return
    for values, rows in table.groupby(list(facets), sort=False):
        yield [f"{key}: {shown(value)}" for key, value in zip(facets, values, strict=True)], rows


def shown(value: object) -> str:
    """A swept value, without what its axis or legend already says."""
    if isinstance(value, float):
        return f"{value:g}"
    text = re.sub(r"^(name|partition|allocation)=| \([0-9a-f]{4}\)|,? audit=\d+", "", str(value))
    return re.sub(r"\b(\w+)=", lambda key: f"{SYMBOLS.get(key[1], key[1])}=", text)


def _summary(table: pd.DataFrame, metric: Metric, by: list[str]) -> pd.DataFrame:
    summary = summarise(table, metric.column, by, metric.margin)
    if metric.worst:
        worst = table.groupby(by, sort=False, dropna=False)[metric.column].max().to_numpy()
        return summary.assign(value=worst, low=np.nan, high=np.nan)
    return summary.assign(**{end: summary[end].clip(*metric.limits) for end in ("low", "high")})


def _draw_series(
    axes: Axes,
    rows: pd.DataFrame,
    metric: Metric,
    layout: Layout,
    xs: list[Any],
    place: int,
    series: int,
    colour: Any,
) -> None:
    marker = MARKERS[place % len(MARKERS)]
    if layout.kind in ("curve", "line", "scatter"):
        for level in rows[rows[layout.x].isna()].itertuples():
            axes.axhline(level.value, color=colour)
            axes.axhspan(level.low, level.high, color=colour, alpha=0.18, linewidth=0)
        rows = rows.sort_values(layout.x)
        x = rows[layout.x].to_numpy(float)
    else:
        position = {value: n for n, value in enumerate(xs)}
        x = (
            rows[layout.x].map(position).to_numpy(float)
            + (place - (series - 1) / 2) * 0.75 / series
        )
    value, low, high = (rows[name].to_numpy(float) for name in ("value", "low", "high"))
    if layout.kind == "points" and layout.x == "client" and len(xs) <= MOST_TICKS:
        for missing in x[np.isnan(value)]:
            place_at = axes.get_xaxis_transform()
            axes.text(
                missing,
                0.02,
                "n/a",
                transform=place_at,
                color=colour,
                fontsize=5,
                rotation=90,
                ha="center",
            )
    errors = np.maximum([value - low, high - value], 0)
    if layout.kind == "curve":
        gap = max(1, len(x) // 4)
        marked = list(range(place * gap // series, len(x), gap))
        axes.plot(x, value, color=colour, marker=marker, markevery=marked)
        axes.fill_between(x, low, high, color=colour, alpha=0.18, linewidth=0)
    elif layout.kind == "bars":
        style = {"elinewidth": 0.8, "ecolor": "#222222"}
        axes.bar(x, value, 0.72 / series, color=colour, yerr=errors, error_kw=style)
    else:
        line = "-" if layout.kind == "line" else ""
        size = 1.5 if len(xs) > MOST_TICKS else None
        axes.errorbar(
            x,
            value,
            errors,
            color=colour,
            marker=marker,
            markersize=size,
            linestyle=line,
            elinewidth=0.8,
        )


def plain_log_ticks(axis: Any) -> None:
    low, high = sorted(axis.get_view_interval())
    subs = (1,) if high / low > 100 else (1, 2, 5)
    axis.set_major_locator(LogLocator(subs=subs, numticks=7) if high / low > 5 else MaxNLocator(4))
    axis.set_major_formatter(FuncFormatter(lambda v, _: f"{v:,.0f}" if v >= 1000 else f"{v:.3g}"))
    axis.set_minor_formatter(NullFormatter())


def _finish_axes(
    axes: Axes, metric: Metric, layout: Layout, xs: list[Any], is_lowest: bool
) -> None:
    axes.grid(axis="y")
    axes.tick_params(labelbottom=is_lowest)
    if is_lowest:
        axes.set_xlabel(layout.x if layout.x_label is None else layout.x_label)
    if metric.reference is not None:
        axes.axhline(metric.reference, color="#444444", linewidth=0.7, linestyle="--")
    low, high = axes.get_ylim()
    if (low < metric.limits[0] or high > metric.limits[1]) and high - low < 0.15:
        # Around a constant, the axis would show shares below 0 or above 1.
        least, most = metric.limits
        axes.set_ylim(max(low, least - 0.002), min(high, most + 0.002))
    if metric.log and axes.dataLim.y1 > 0:
        axes.set_yscale("log")
        low, high = axes.get_ylim()
        if high < 1.5 * low:
            # Rounding in a calibrated ε must not look like a difference.
            axes.set_ylim(low / 1.25, high * 1.25)
        plain_log_ticks(axes.yaxis)
    if layout.log_x:
        axes.set_xscale("log")
        plain_log_ticks(axes.xaxis)
    if layout.kind == "curve":
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    if layout.kind in ("points", "bars"):
        axes.set_xlim(-0.6, len(xs) - 0.4)
        label_categories(axes, xs if is_lowest else [""] * len(xs))


def label_categories(axes: Axes, values: Sequence[object]) -> None:
    step = math.ceil(len(values) / 10) if len(values) > MOST_TICKS else 1
    labels = [wrap(shown(value), 22) for value in values[::step]]
    figure: Any = axes.figure
    room = 13 * axes.get_position().width * figure.get_figwidth() / len(labels)
    longest = max(len(line) for label in labels for line in label.splitlines() or [""])
    slant: Any = (
        {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if longest > room else {}
    )
    if slant and len(labels) > 6:
        labels = [textwrap.shorten(label, 44, placeholder="…") for label in labels]
        longest = max(map(len, labels))
    axes.set_xticks(range(0, len(values), step), labels, **slant)
    if slant:
        figure.set_figheight(figure.get_figheight() + 0.035 * longest / axes.get_gridspec().ncols)  # type: ignore[union-attr]


def _legend(figure: Figure, layout: Layout, hues: list[Any]) -> None:
    handles = [
        Line2D(
            [],
            [],
            color=colour,
            linestyle="",
            markersize=5,
            marker="s" if layout.kind == "bars" else MARKERS[n % len(MARKERS)],
        )
        for n, colour in enumerate(colours(len(hues)))
    ]
    add_legend(figure, handles, [shown(hue) for hue in hues], layout.hue)


def add_legend(
    figure: Figure, handles: Sequence[Any], labels: Sequence[str], title: str | None
) -> None:
    characters = int(figure.get_figwidth() * 16)
    labels = [wrap(label, characters - 6) for label in labels]
    columns = max(1, min(len(labels), characters // (max(map(len, labels)) + 6)))
    lines = math.ceil(sum(len(label.splitlines()) for label in labels) / columns)
    figure.set_figheight(figure.get_figheight() + 0.16 * lines)
    figure.legend(
        handles,
        labels,
        loc="outside upper center",
        ncols=columns,
        title=title,
        handletextpad=0.2,
        columnspacing=1,
    )
