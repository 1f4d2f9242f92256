"""What a rehearsal's outputs say of themselves, and what they withhold."""

import pandas as pd

NOTICE = (
    "This is a rehearsal on a few records and rounds, with the labels of the true settings. Its "
    "numbers mean nothing, and it gives no verdicts."
)
NO_VERDICT = "rehearsal"


def without_verdicts(table: pd.DataFrame) -> pd.DataFrame:
    """Verdicts are worked out, so that their code is tried too, and are then taken away."""
    withheld = {"verdict": NO_VERDICT, "finding": "A rehearsal gives no verdict."}
    return table.assign(**{name: words for name, words in withheld.items() if name in table})
