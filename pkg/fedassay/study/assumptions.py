"""Where a study breaks what its defence assumes. Such a study still runs, since showing a defence
fail is a result, but it says so first."""

import math

from fedassay.study.settings import Settings

NEED_MAJORITY = ("median", "geometric_median", "centred_clipping", "probe", "pid")


def broken_assumptions(settings: Settings, count: int) -> list[str]:
    defence, topology, training = settings.defence, settings.topology, settings.training
    # Each region runs the defence on its own clients.
    regions = topology.regions if topology.mixing == "regions" else None
    count = min(training.clients_per_round or count, *regions or [count])
    attackers = min(settings.attack.clients if settings.attack else 0, count)
    f, name, found = settings.tolerated, defence.name, []
    among = f"{attackers} of the {count} clients that a server hears can be attackers"
    if defence.counts_attackers and f < attackers:
        found.append(f"{name} is set to tolerate {f} attackers, and {among}.")
    if name in ("krum", "multi_krum") and count < 2 * f + 3:
        found.append(f"{name} assumes 2f + 3 = {2 * f + 3} clients or more, and hears {count}.")
    needs_majority = name in NEED_MAJORITY or defence.counts_attackers or defence.steps
    if needs_majority and attackers and 2 * attackers >= count:
        found.append(f"{name} assumes an honest majority, and {among}.")
    if name == "pid":
        pid = defence.pid_settings()
        if (most := math.floor(pid["cap"] * count + 1e-9)) < attackers:
            found.append(f"pid excludes at most {most} clients, and {among}.")
        if not training.epochs and pid["warmup"] >= training.length:
            found.append(
                f"pid excludes nobody, since its warm-up of {pid['warmup']} rounds is the whole "
                "training. Add rounds, or lower defence.warmup."
            )
    return found
