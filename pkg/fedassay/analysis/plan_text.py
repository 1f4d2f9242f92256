"""A study's plan in words, for the terminal."""

import pandas as pd

from fedassay.analysis.results import Results

_HEADINGS = {
    "client": "site",
    "region": "region",
    "train_size": "records",
    "leverage": "leverage",
    "noise_multiplier": "noise σ",
    "steps": "steps",
    "epsilon": "ε",
    "epsilon_rdp": "ε (RDP)",
    "epsilon_region": "ε, regional sums",
}


def plan_text(results: Results) -> str:
    table, seed = results.table("allocation"), results.study["seeds"][0]
    parts = []
    for cell, rows in table[table["seed"] == seed].groupby("cell"):
        swept = results.study["cells"][cell]["swept"].items()
        parts.append("; ".join([*(f"{key} = {value}" for key, value in swept), f"seed {seed}"]))
        parts.append(_noise_text(rows.dropna(axis="columns", how="all")))
    return "\n".join([*parts, f"Every seed is in {results.folder / 'allocation.csv'}."])


def _noise_text(rows: pd.DataFrame) -> str:
    shown = rows[[column for column in _HEADINGS if column in rows]].rename(columns=_HEADINGS)
    run = rows.iloc[0]
    lines = [
        shown.to_string(
            index=False, float_format=lambda v: f"{v:,.0f}" if v >= 1e4 else f"{v:.4g}"
        ),
        f"ε holds at δ = {run['delta']:g} against an observer of a site's own updates.",
    ]
    if "epsilon_region" in rows:
        lines.append("The last column holds only if the regions aggregate securely.")
    if "k_star" in rows:
        lines.append(
            f"K* is {run['k_star']:.3f}, and {run['k_uniform']:.3f} under uniform noise. It is a "
            f"score, not a guarantee{', and vacuous from ln 20 up' * bool(run['k_vacuous'])}."
        )
    measure = "score. The same score is not the same ε" if "k_star" in rows else "protection"
    lines.append(
        f"Saving: {run['saving']:.1%} of the noise variance, over uniform noise that gives the "
        f"worst-placed site the same {measure}.\n"
    )
    return "\n".join(lines)
