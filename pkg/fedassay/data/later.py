"""Columns that seem to be recorded with or after the outcome, and so may not predict it."""

import re

import numpy as np

from fedassay.data.columns import Column
from fedassay.data.doubts import GIVEAWAY_AUROC, association
from fedassay.data.headers import mentions, words_of
from fedassay.names import fold

_OUTCOME = r"dead|death|died|deceased|alive|surviv|mortal|expire|autops|outcome|follow.?up|readmi"
_WHOLE = (
    r"(?:(?:fu|os|pfs|dfs|surv|event|[a-z])[ _.]?)?time|t(?:start|stop)"
    r"|(?:time|days|months)[ _.]?to(?!tal).*"
)
_END_OF_STAY = r"discharg|disposition|length.?of.?stay|(?<![a-z])s?los(?![a-z])|stay.?days"
_EARLIER = "prior previous prev past history hx family baseline bl pre predicted expected"
FEWEST_SIGNS, FEWEST_EVENTS = 4, 60
CHANCE = 0.01


def recorded_later(
    columns: list[Column], values: dict[Column, np.ndarray], label: Column, answers: np.ndarray
) -> dict[Column, str]:
    """The reason for each. `columns` are in the file's order, and those that can be read have
    `values`."""
    signs = {c: sign for c in columns if (sign := _sign(c, values.get(c), label, answers))}
    places = [place for place, column in enumerate(columns) if column in signs]
    names = [fold(column.header) for column in columns]
    if len(places) < FEWEST_SIGNS or names == sorted(names):
        return signs
    # Tables tend to run in order of time. That shows if chance would have put some sign earlier.
    if (1 - places[0] / len(columns)) ** len(places) > CHANCE:
        return signs
    why = f"may be recorded later: from {columns[places[0]].header} on, many columns are"
    return dict.fromkeys(columns[places[0] :], why) | signs


def decisive(values: dict[Column, np.ndarray], answers: np.ndarray) -> dict[Column, str]:
    """Columns that give two classes away with the help of the others: a logistic regression on all
    has an AUROC of 0.95, and without that one it misorders three times as many pairs."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import roc_auc_score

    if (
        answers.dtype.kind == "f"
        or answers.max() != 1
        or np.bincount(answers).min() < FEWEST_EVENTS
    ):
        return {}
    associations = {column: association(column, own, answers) for column, own in values.items()}
    inputs = {column: own.as_inputs() for column, own in associations.items()}
    labels = next(iter(associations.values())).answers
    held = np.arange(len(labels)) % 3 == 0

    def fit(columns: list[Column]) -> tuple[float, np.ndarray]:
        """The AUROC on the held rows, and what each column adds to their scores."""
        x = np.hstack([inputs[column] for column in columns])
        weights = LogisticRegression(C=0.1, max_iter=1000).fit(x[~held], labels[~held]).coef_[0]
        parts = (x[held] * weights).reshape(held.sum(), len(columns), -1).sum(2)
        return roc_auc_score(labels[held], parts.sum(1)), parts

    found, kept = {}, list(values)
    auroc, parts = fit(kept)
    while auroc >= GIVEAWAY_AUROC and kept[1:]:
        without = [roc_auc_score(labels[held], parts.sum(1) - part) for part in parts.T]
        column = kept.pop(int(np.argmin(without)))
        before, (auroc, parts) = auroc, fit(kept)
        if 1 - auroc < 3 * max(1 - before, 0.01):
            break
        found[column] = (
            f"nearly gives the label away: it lifts the AUROC from {auroc:.2f} to {before:.2f}"
        )
    return found


def _sign(
    column: Column, values: np.ndarray | None, label: Column, answers: np.ndarray
) -> str | None:
    if values is not None:
        found = association(column, values, answers)
        if found.giveaway:
            return f"nearly gives the label away: {found.giveaway}"
        if found.rules_out:
            return "may be recorded later: one value all but rules the outcome out"
    header, outcome = fold(column.header), fold(label.header)
    if mentions(column.header, _EARLIER):
        return None
    # A readmission is predicted at discharge.
    is_stay = re.search(_END_OF_STAY, header) and "readmi" not in outcome
    is_echo = len(outcome) >= 6 and outcome in header and outcome not in ("status", "result")
    is_named = is_echo or re.search(_OUTCOME, header) or re.fullmatch(_WHOLE, header)
    if is_stay or is_named or words_of(column.header) & {"fu", "dod", "sae", "adverse"}:
        return "may be recorded later, by its name"
    days = {int(number) for number in re.findall("[0-9]{1,3}", outcome)} & set(range(7, 366))
    if shared := days & set(map(int, re.findall("[0-9]{1,3}", header))):
        return f"may be recorded later: its name has the label's {min(shared)}"
    return None
