"""Which of a job's phases train together, as one federation or abreast."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from fedassay.files import digest
from fedassay.runs.cohort import Cohort

MOST_FLOATS = 2**21
"""Past this many weights over all clients, dispatch no longer matters."""
MOST_ABREAST = 2**24
"""Runs abreast hold this many at most. The more runs, the more training they share."""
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
"""Those of a run that can be joined."""


def groups(cohorts: Sequence[Cohort]) -> list[list[int]]:
    alike: dict[object, list[int]] = defaultdict(list)
    for place, cohort in enumerate(cohorts):
        if can_join(cohort):
            alike[_shared(cohort)].append(place)
        else:
            alike[_but_for_threats(cohort) if _can_go_abreast(cohort) else place].append(place)
    found = []
    for places in alike.values():
        most = MOST_FLOATS if can_join(cohorts[places[0]]) else MOST_ABREAST
        size = max(1, most // max(_floats(cohorts[place]) for place in places))
        found += [places[start : start + size] for start in range(0, len(places), size)]
    return found


def can_join(cohort: Cohort) -> bool:
    """Plain FedAvg of all clients, which is all that `engine.together` can join."""
    settings, training = cohort.settings, cohort.settings.training
    return (
        _steps_plainly(cohort)
        and settings.model.name in ("linear", "mlp")
        and cohort.phase.kind in ("federated", "shadow", "alone")
        and cohort.phase.resolved.keys() <= PLAIN_SECTIONS
        and settings.topology.mixing == "server"
        and settings.defence.is_fedavg
        and not settings.server.step
        and not (settings.privacy and settings.privacy.observer == "model")
        and not (settings.privacy and settings.privacy.calibrate)
        and not (training.clients_per_round or training.epochs)
    )


def _can_go_abreast(cohort: Cohort) -> bool:
    """Its clients keep nothing between rounds."""
    return (
        _steps_plainly(cohort)
        and cohort.settings.model.name in ("linear", "mlp", "cnn")
        and cohort.phase.kind == "federated"
        and cohort.phase.resolved.keys() <= {*PLAIN_SECTIONS, "attack"}
        and cohort.settings.training.optimizer_state != "keep"
    )


def _steps_plainly(cohort: Cohort) -> bool:
    """Secret noise is never shared, so such a run trains alone. So does one with code of the
    user's, which could keep or draw something across runs."""
    settings = cohort.settings
    return (
        all(attack.method.joins for attack in cohort.phase.attacks)
        and settings.training.executor == "auto"
        and settings.algorithm.name == "fedavg"
        and not settings.is_secret
        and not cohort.phase.plugins
    )


def _but_for_threats(cohort: Cohort) -> str:
    phase = cohort.phase
    sections = {k: v for k, v in phase.resolved.items() if k not in ("attack", "defence")}
    return digest([phase.seed, cohort.dataset.digest, sections])


def _shared(cohort: Cohort) -> str:
    phase, privacy = cohort.phase, cohort.settings.privacy
    sections = [phase.resolved[name] for name in ("data", "model", "training")]
    mechanism = privacy and (privacy.level, privacy.clip)
    return digest([phase.kind, phase.watched_by, cohort.dataset.digest, sections, mechanism])


def _floats(cohort: Cohort) -> int:
    """About how many weights all its clients hold."""
    model, shape = cohort.settings.model, cohort.dataset.inputs.shape[1:]
    widths, kernels = [math.prod(shape), *(model.hidden if model.name == "mlp" else [])], 0
    if model.name == "cnn":
        kernels = 9 * _products([shape[0], *model.channels])
        widths = [model.channels[-1] * math.prod(shape[1:]) // 4 ** len(model.channels), 128]
    return cohort.count * (kernels + _products([*widths, cohort.dataset.classes]))


def _products(widths: Sequence[int]) -> int:
    return sum(a * b for a, b in itertools.pairwise(widths))
