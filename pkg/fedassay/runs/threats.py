"""A study's attackers, free riders and defence, as the engine's hooks."""

from pathlib import Path

import numpy as np

from fedassay.declare import build, load
from fedassay.engine.behaviour import Behaviour
from fedassay.engine.clean import Purifier
from fedassay.engine.federation import Federation
from fedassay.engine.hooks import Attack, Defence
from fedassay.errors import FedassayError, listed
from fedassay.plugins import is_plugin
from fedassay.runs.cohort import Cohort
from fedassay.study.classes import numbered_keywords
from fedassay.study.sections.incentives import IDLE_RIDER
from fedassay.study.sections.poisoning import AFTER_STEPS, PURIFIER, AttackSection, DefenceSection

IMAGES_SEEN = 256


def behaviours(cohort: Cohort) -> list[Behaviour]:
    attack, riders, found = cohort.settings.attack, cohort.settings.free_riders, []
    if riders and riders.are_idle:
        rider = load(IDLE_RIDER)(replays=riders.name == "replay")
        found.append(Behaviour("free_riders", rider, cohort.free_riders.tolist()))
    if attack:
        built, members = _attack(attack, cohort), cohort.attackers.tolist()
        # No attackers, or a fraction of 0, is a sweep's control. An auction may admit none.
        admitted = members if cohort.members is None else {*members} & {*cohort.members.tolist()}
        is_meant = bool(admitted) and attack.keywords.get("fraction") != 0
        names = listed(cohort.shards.names[member] for member in members)
        acts = attack.is_active, attack.obeys_privacy, is_meant
        who = f"on seed {cohort.phase.seed} the attackers ({names})"
        found.append(Behaviour("attack", built, members, *acts, who))
    return found


def _attack(section: AttackSection, cohort: Cohort) -> Attack:
    keywords = numbered_keywords("attack", section, cohort.dataset.info.class_names)
    if "bounds" in section.method.needs and cohort.dataset.inputs.ndim == 4:
        keywords["bounds"] = _pixel_bounds(cohort)
    if "server_lr" in section.method.needs and (step := cohort.settings.server.step):
        keywords["server_lr"] = step["lr"] if step["name"] == "sgd" else 1.0
    built = build(section.method.code, cohort.folder, keywords)
    if not isinstance(built, Attack):
        raise FedassayError(
            f"attack.name: {section.name} returned a {type(built).__name__}. Return an Attack "
            "from fedassay.engine.hooks."
        )
    if built.forge and not section.method.forges:
        # That declaration admits it under observers whose ε needs single updates to stay unseen.
        raise FedassayError(
            f"attack.name: {section.name} has a forge, and declares forges: false. Remove one."
        )
    if built.client and built.relabel:
        raise FedassayError(
            f"attack.name: {section.name} has both client and relabel. Put the labels in the Plan."
        )
    return built


def _pixel_bounds(cohort: Cohort) -> tuple[float, float]:
    """The darkest and brightest scaled values that every channel can take. On the user's own data
    the attackers judge that from their own images."""
    dataset, info = cohort.dataset, cohort.dataset.info
    rows = dataset.train_rows
    if not cohort.settings.data.is_public and len(cohort.attackers):
        rows = np.concatenate([cohort.shards.train[client] for client in cohort.attackers])
    seen = dataset.inputs[rows[:IMAGES_SEEN]]
    ends = (np.array([[seen.min()], [seen.max()]], float) - (info.mean or 0)) / (info.std or 1)
    return float(ends[0].max()), float(ends[1].min())


def try_out(run: Federation, section: AttackSection | None) -> None:
    """Refuse before training an attack that will poison nothing. A user's `client` or `forge` may
    be waiting for its moment, and is judged after the last round."""
    behaviour = next((b for b in run.behaviours if b.must_poison), None)
    if not (section and behaviour):
        return
    attack, sample = behaviour.attack, run.records.made_up(4)
    if section.start > run.rounds:
        raise FedassayError(
            f"attack.start: is after the last round, {run.rounds}, so the attack poisons nothing. "
            "Lower it."
        )
    if attack.stamp and getattr(attack.stamp(sample.clone()), "shape", 0) != sample.shape:
        raise FedassayError("attack: stamp must return a tensor shaped like the inputs.")
    if attack.stamp and all(attack.stamp(x.clone()).equal(x) for x in (sample, -5 - sample)):
        raise FedassayError("attack: poisons nothing, since its stamp changes no input. Mend it.")
    if attack.forge and not behaviour.poisons_training:
        return
    if is_plugin(section.name) and (attack.client or attack.forge):
        return
    state = run.first_models()
    for round in filter(behaviour.is_active, range(1, run.rounds + 1)):
        run.plans(state, np.array(behaviour.members), round)
        if behaviour.has_poisoned(state):
            return
    behaviour.refuse_harmless(state)


def defence(cohort: Cohort) -> Defence | None:
    section, f = cohort.settings.defence, cohort.settings.tolerated
    attackers = cohort.attackers.tolist()
    return rule(section, f, attackers, cohort.folder) if section.reads_updates else None


def unheard(cohort: Cohort) -> list[int]:
    """The clients whose updates cannot change the model. A step before the defence would mix them
    in, and a user's attack may do anything with them."""
    defence, attack = cohort.settings.defence, cohort.settings.attack
    if defence.method.hears_attackers or defence.steps:
        return []
    if attack and is_plugin(attack.name) and attack.method.forges:
        return []
    return cohort.attackers.tolist() if defence.method.hears_others else [*range(cohort.count)]


def purifier(cohort: Cohort) -> Purifier | None:
    """A filter from too few records would spoil honest inputs, and integers such as tokens have no
    span. `probe` then goes without, unless the study asks for it."""
    section, dataset = cohort.settings.defence, cohort.dataset
    if not section.purifies:
        return None
    labels, least = dataset.labels[cohort.shards.clean], max(100, 10 * dataset.classes)
    if dataset.inputs.dtype == np.int64:
        problem = "filters numbers and images, and this model takes integers. Remove it"
    elif len(labels) < least or len(np.unique(labels)) < dataset.classes:
        problem = (
            f"needs {least} clean records or more, with every class among them, and the server has "
            f"{len(labels)} of {len(np.unique(labels))} classes. Raise server.clean_samples"
        )
    else:
        return load(PURIFIER)
    if section.needs_filter:
        raise FedassayError(f"defence: purify {problem}.")
    return None


def rule(section: DefenceSection, f: int, attackers: list[int], folder: Path) -> Defence:
    known = {"f": f, "attackers": attackers}
    keywords = section.keywords | {key: known[key] for key in section.method.needs if key in known}
    built = load(section.method.code, folder, keywords, "updates", "context")
    return load(AFTER_STEPS)(built, section.steps, f) if section.steps else built
