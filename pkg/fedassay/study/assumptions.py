"""Where a study breaks what its defence assumes. Such a study still runs, since showing a defence
fail is a result, but it says so first."""

from fedassay.study.settings import Settings


def broken_assumptions(settings: Settings, count: int) -> list[str]:
    defence, topology, training = settings.defence, settings.topology, settings.training
    # Each region runs the defence on its own clients.
    regions = topology.regions if topology.mixing == "regions" else None
    count = min(training.clients_per_round or count, *regions or [count])
    attackers = min(settings.attack.count if settings.attack else 0, count)
    f, name, found = settings.tolerated, defence.name, []
    among = f"{attackers} of the {count} clients that a server hears can be attackers"
    if defence.counts_attackers and f < attackers:
        found.append(f"{name} is set to tolerate {f} attackers, and {among}.")
    needs_majority = "majority" in defence.method.needs or defence.counts_attackers or defence.steps
    if needs_majority and attackers and 2 * attackers >= count:
        found.append(f"{name} assumes an honest majority, and {among}.")
    return [*found, *defence.method.warnings(settings, count, attackers)]
