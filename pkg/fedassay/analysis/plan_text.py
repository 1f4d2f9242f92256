"""A study's plan in words, for the terminal."""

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


def short(value: float) -> str:
    return f"{value:,.0f}" if value >= 1e4 else f"{value:.4g}"


def noise_text(results: Results, cell: int) -> str:
    table = results.table("allocation")
    rows = table[(table["seed"] == results.study["seeds"][0]) & (table["cell"] == cell)]
    rows = rows[rows["run"] == rows["run"].iloc[0]].dropna(axis="columns", how="all")
    shown = rows[[column for column in _HEADINGS if column in rows]].rename(columns=_HEADINGS)
    run = rows.iloc[0]
    lines = [
        shown.to_string(index=False, float_format=short),
        f"ε is per {run['privacy_unit']}, and holds at δ = {rows['delta'].max():g} against an "
        "observer of a site's own updates.",
    ]
    if "statistics_multiplier" in rows:
        lines.append("ε includes the noisy scaling and calibration.")
    if run["privacy_unit"] != "silo" and "sensitivity" in rows and rows["sensitivity"].max() > 1:
        lines.append("A cap on sizes lets one unit displace another, so the noise is doubled.")
    if "epsilon_region" in rows:
        lines.append("The last column holds only if the regions aggregate securely.")
    if "k_star" in rows:
        lines.append(
            f"K* is {run['k_star']:.3f}, and {run['k_uniform']:.3f} under uniform noise. It is a "
            f"score, not a guarantee{', and vacuous from ln 20 up' * bool(run['k_vacuous'])}."
        )
    if "saving" in rows:
        measure = "score. The same score is not the same ε" if "k_star" in rows else "protection"
        lines.append(
            f"Saving: {run['saving']:.1%} of the noise variance, against one σ for all sites that "
            f"gives the worst-placed site the same {measure}."
        )
    return "\n".join(lines) + "\n"
