"""Which of a job's phases train together, as one federation."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from fedassay.files import digest
from fedassay.runs.cohort import Cohort

MOST_FLOATS = 2**21
"""Past this many weights over all clients, dispatch no longer matters."""
PLAIN_SECTIONS = {
    "data",
    "clients",
    "server",
    "topology",
    "model",
    "training",
    "algorithm",
    "privacy",
    "defence",
}
"""A run with any other section trains alone."""


def groups(cohorts: Sequence[Cohort]) -> list[list[int]]:
    alike: dict[object, list[int]] = defaultdict(list)
    for place, cohort in enumerate(cohorts):
        alike[_shared(cohort) if _can_join(cohort) else place].append(place)
    found = []
    for places in alike.values():
        size = max(1, MOST_FLOATS // max(_floats(cohorts[place]) for place in places))
        found += [places[start : start + size] for start in range(0, len(places), size)]
    return found


def _can_join(cohort: Cohort) -> bool:
    """Plain FedAvg of all clients, which is all that `engine.together` can join."""
    settings, training = cohort.settings, cohort.settings.training
    return (
        cohort.phase.kind in ("federated", "shadow", "alone")
        and cohort.phase.resolved.keys() <= PLAIN_SECTIONS
        and settings.model.name in ("linear", "mlp")
        and all(attack.method.joins for attack in cohort.phase.attacks)
        and training.executor == "auto"
        and settings.topology.mixing == "server"
        and settings.defence.is_fedavg
        and settings.algorithm.name == "fedavg"
        and not settings.server.step
        and not (settings.privacy and settings.privacy.observer == "model")
        and not (settings.is_secret or (settings.privacy and settings.privacy.calibrate))
        and not (training.clients_per_round or training.epochs)
    )


def _shared(cohort: Cohort) -> str:
    phase, privacy = cohort.phase, cohort.settings.privacy
    sections = [phase.resolved[name] for name in ("data", "model", "training")]
    mechanism = privacy and (privacy.level, privacy.clip)
    return digest([phase.kind, phase.watched_by, cohort.dataset.digest, sections, mechanism])


def _floats(cohort: Cohort) -> int:
    model = cohort.settings.model
    hidden = model.hidden if model.name == "mlp" else []
    widths = [math.prod(cohort.dataset.inputs.shape[1:]), *hidden, cohort.dataset.classes]
    return cohort.count * sum(a * b for a, b in itertools.pairwise(widths))
