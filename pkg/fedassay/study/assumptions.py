"""Where a study breaks what its defence assumes. Such a study still runs, since showing a defence
fail is a result, but it says so first."""

import math

from fedassay.study.settings import Settings

PID_CAP = 0.3


def broken_assumptions(settings: Settings, count: int) -> list[str]:
    defence, attackers = settings.defence, settings.attack.clients if settings.attack else 0
    count = settings.training.clients_per_round or count
    attackers, f, name = min(attackers, count), settings.tolerated, defence.name
    among = f"{attackers} of {count} clients can attack in a round"
    found = []
    if defence.counts_attackers and f < attackers:
        found.append(f"{name} is set to tolerate {f} attackers, and {among}.")
    if name in ("krum", "multi_krum") and count < 2 * f + 3:
        found.append(
            f"{name} assumes 2f + 3 = {2 * f + 3} clients or more, and a round has {count}."
        )
    needs_majority = name in ("median", "geometric_median", "centred_clipping", "probe", "pid")
    if (needs_majority or defence.steps) and attackers and 2 * attackers >= count:
        found.append(f"{name} assumes an honest majority, and {among}.")
    cap = defence.cap if defence.cap is not None else PID_CAP if defence.preset == "default" else 1
    if name == "pid" and (most := math.floor(cap * count + 1e-9)) < attackers:
        found.append(f"pid excludes at most {most} clients, and {among}.")
    return found
