"""The `probe` defence, and the attack that was written against it."""

from fedassay.declare import Attack, Defence

DECLARES = (
    Defence(
        "probe",
        ".rule:probe",
        "probe",
        needs=("clean_set", "majority", "classes"),
        colour="#009E73",
    ),
    Attack("evade", ".evade:evade", "Evade probe", needs=("clean_set", "classes"), targeted=False),
)
