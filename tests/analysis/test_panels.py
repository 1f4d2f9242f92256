"""Panels stay readable on the tables that sweeps really give."""

import io

import numpy as np
import pandas as pd

from fedassay.figures.panels import Layout, Metric, draw_panels


def test_a_curve_that_one_setting_lacks_is_left_out():
    table = pd.DataFrame(
        {"seed": 0, "round": [1, 2, 1, 2], "arm": list("aabb"), "share": [np.nan, np.nan, 0, 1]}
    )
    layout = Layout("round", "arm", kind="curve")
    figure, summary = draw_panels(table, [Metric("share", "Share")], layout)
    figure.savefig(io.BytesIO())
    assert summary["value"].isna().tolist() == [True, True, False, False]


def test_nearly_equal_epsilons_get_distinct_ticks():
    table = pd.DataFrame({"seed": 0, "client": ["a", "b"], "epsilon": [2.9976, 2.9997]})
    figure, _ = draw_panels(table, [Metric("epsilon", "ε", log=True)], Layout("client"))
    labels = [label.get_text() for label in figure.axes[0].get_yticklabels()]
    assert len(set(labels)) == len(labels) > 2


def test_a_panel_with_a_gap_keeps_to_the_ticks_below_it():
    table = pd.DataFrame({"rate": [0, 0.5, 1], "recall": [None, 0.8, 1], "lost": 0.1, "seed": 0})
    metrics = [Metric("recall", "Recall"), Metric("lost", "Lost")]
    figure, _ = draw_panels(table, metrics, Layout("rate", kind="line"))
    upper, lower = figure.axes
    assert upper.get_xlim() == lower.get_xlim()
    assert upper.get_xlim()[0] < 0
