"""A study's attackers, free riders and defence, as the engine's hooks."""

from pathlib import Path

from fedassay.declare import load
from fedassay.engine.behaviour import Behaviour
from fedassay.engine.hooks import Attack, Defence
from fedassay.errors import FedassayError
from fedassay.runs.cohort import Cohort
from fedassay.study.classes import numbered_keywords
from fedassay.study.sections.incentives import IDLE_RIDER
from fedassay.study.sections.poisoning import AFTER_STEPS, AttackSection, DefenceSection


def behaviours(cohort: Cohort) -> list[Behaviour]:
    attack, riders, found = cohort.settings.attack, cohort.settings.free_riders, []
    if riders and riders.are_idle:
        rider = load(IDLE_RIDER)(replays=riders.name == "replay")
        found.append(Behaviour("free_riders", rider, cohort.free_riders.tolist()))
    if attack:
        built = _attack(attack, cohort)
        found.append(Behaviour("attack", built, cohort.attackers.tolist(), attack.is_active))
    return found


def _attack(section: AttackSection, cohort: Cohort) -> Attack:
    keywords = numbered_keywords("attack", section, cohort.dataset.info.class_names)
    built = load(section.method.code, cohort.folder, keywords)()
    if not isinstance(built, Attack):
        raise FedassayError(
            f"attack.name: {section.name} returned a {type(built).__name__}. Return an Attack "
            "from fedassay.engine.hooks."
        )
    return built


def defence(cohort: Cohort) -> Defence | None:
    section, f = cohort.settings.defence, cohort.settings.tolerated
    return None if section.is_fedavg else rule(section, f, cohort.attackers.tolist(), cohort.folder)


def rule(section: DefenceSection, f: int, attackers: list[int], folder: Path) -> Defence:
    known = {"f": f, "attackers": attackers}
    keywords = section.keywords | {key: known[key] for key in section.method.needs if key in known}
    built = load(section.method.code, folder, keywords, "updates", "context")
    return load(AFTER_STEPS)(built, section.steps, f) if section.steps else built
