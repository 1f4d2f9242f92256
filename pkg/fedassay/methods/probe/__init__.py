"""The `probe` defence, and the attack that was written against it."""

from fedassay.declare import Attack, Defence

DECLARES = (
    Defence(
        "probe",
        ".rule:probe",
        "probe",
        needs=("clean_set", "majority", "classes"),
        colour="#009E73",
        server_weight=0.25,
        purifies=True,
    ),
    Attack(
        "evade",
        ".evade:evade",
        "Evade probe",
        needs=("clean_set", "classes"),
        targeted=False,
        knows="the honest updates, the defence and the server's records",
    ),
)
