"""What privacy costs: each private setting against the same one without privacy."""

from collections.abc import Iterator

import pandas as pd

from fedassay.analysis.intervals import Side
from fedassay.analysis.results import Results
from fedassay.analysis.sentences import TOO_FEW
from fedassay.report.cells import alike, plainest, privacy_names, scope, settings_of
from fedassay.report.changes import HARMLESS, HARMS, UNCLEAR, WORSE_RISKS, Judge, and_listed
from fedassay.report.questions import Reply

UNITS = {
    "patient": "Each ε protects one patient, with all their rows.",
    "row": "Each ε protects one row, which is one patient if none has several.",
    "silo": "Each ε protects a whole site.",
}


def privacy_cost(results: Results) -> Iterator[Reply]:
    pairs = {cell: _private_forms(results, cell) for cell in results.cells}
    pairs = {cell: private for cell, private in pairs.items() if private}
    if (plain := plainest(results, pairs)) is None:
        return
    judge, names = Judge(results, len(pairs[plain])), privacy_names(results, pairs[plain])
    changes = {name: judge.change(Side([cell]), Side([plain])) for cell, name in names.items()}

    def at(*verdicts: str) -> str:
        return and_listed([name for name, own in changes.items() if own.verdict in verdicts])

    label = judge.metric.label
    clauses = [
        f"At {name}, {label} is {judge.level(Side([cell]))}: clearly worse."
        for cell, name in names.items()
        if changes[name].verdict in HARMS and changes[name].verdict != WORSE_RISKS
    ]
    if len(clauses) > 1:
        worse = and_listed([n for n, c in changes.items() if c.verdict in HARMS[:2]])
        clauses = [f"The model is clearly worse at {worse}."]
    endings = {
        at(WORSE_RISKS): "its risk estimates are worse",
        at(*HARMLESS): f"it costs at most {judge.margin_words()} of {label}",
        at(UNCLEAR): "we cannot tell whether the cost matters",
        at(TOO_FEW): f"there are {TOO_FEW} to tell",
    }
    clauses += [f"At {where} {ending}." for where, ending in endings.items() if where]
    rows = [("No privacy", judge.level(Side([plain])).partition(" ")[0], "", "")]
    rows += [
        (
            name,
            judge.level(Side([cell])).partition(" ")[0],
            changes[name].words,
            changes[name].verdict,
        )
        for cell, name in names.items()
    ]
    units = dict.fromkeys(UNITS[results.cells[cell]["privacy_unit"]] for cell in names)
    note = f"{scope(results, plain, pairs)}A lower ε protects more. {' '.join(units)}"
    yield Reply(
        " ".join(clauses), pd.DataFrame(rows, columns=["", label, "Change", "Verdict"]), note
    )


def _private_forms(results: Results, cell: int) -> list[int]:
    """Of a setting without privacy. Failing exact ones, those that also train in their own way."""
    if settings_of(results, cell).get("privacy"):
        return []
    for but in (["privacy"], ["privacy", "training"]):
        cells = alike(results, cell, but)
        if private := [own for own in cells if settings_of(results, own).get("privacy")]:
            return private
    return []
