"""The report of a study, and the page over all studies."""

from fedassay.declare import Answer

DECLARES = (
    Answer("joining", ".joining:joining", question="joining"),
    Answer("privacy_cost", ".privacy_cost:privacy_cost", question="privacy"),
    Answer("poisoning", ".poisoning:poisoning", question="poisoning"),
)
