"""A study's attackers, free riders and defence, as the engine's hooks."""

from functools import partial

from fedassay.attacks import labels, updates
from fedassay.attacks.evade import evade
from fedassay.attacks.riders import idle_rider
from fedassay.defences import robust
from fedassay.defences.oracle import oracle
from fedassay.defences.pid import Pid
from fedassay.defences.probe import probe
from fedassay.defences.steps import after_steps
from fedassay.engine.behaviour import Behaviour
from fedassay.engine.hooks import Attack, Decision, Defence, weighted_mean
from fedassay.errors import FedassayError
from fedassay.plugins import Plugin, is_plugin
from fedassay.runs.cohort import Cohort
from fedassay.study.classes import class_index
from fedassay.study.sections import poisoning


def behaviours(cohort: Cohort) -> list[Behaviour]:
    attack, riders, found = cohort.settings.attack, cohort.settings.free_riders, []
    if riders and riders.clients and riders.name != "less_data":
        rider = idle_rider(replays=riders.name == "replay")
        found.append(Behaviour("free_riders", rider, cohort.free_riders.tolist()))
    if attack:
        built = _attack(attack, cohort)
        found.append(Behaviour("attack", built, cohort.attackers.tolist(), attack.is_active))
    return found


def _attack(attack: poisoning.Attack, cohort: Cohort) -> Attack:
    if is_plugin(attack.name):
        built = Plugin.find(attack.name, cohort.folder).load(attack.options)()
        if not isinstance(built, Attack):
            raise FedassayError(
                f"attack.name: {attack.name} returned a {type(built).__name__}. Return an Attack "
                "from fedassay.engine.hooks."
            )
        return built
    if attack.name in poisoning.DATA_ATTACKS:
        return _data_attack(attack, cohort.dataset.info.class_names)
    if attack.name == "evade":
        return evade()
    build = getattr(updates, attack.name)
    return build(attack.scale) if attack.scale else build()


def _data_attack(attack: poisoning.Attack, classes: list[str]) -> Attack:
    default = 0.5 if attack.name == "backdoor" else 1.0
    fraction = default if attack.fraction is None else attack.fraction
    target = 0 if attack.target is None else class_index("attack.target", attack.target, classes)
    if attack.name == "backdoor":
        return labels.backdoor(fraction, target)
    if attack.source is None:
        return labels.label_flip(fraction, randomly=attack.flip == "random")
    if (source := class_index("attack.source", attack.source, classes)) == target:
        raise FedassayError(f"attack.target: is the source too, '{classes[source]}'. Name another.")
    return labels.targeted_flip(fraction, source, target)


def defence(cohort: Cohort) -> Defence | None:
    section, f = cohort.settings.defence, cohort.settings.tolerated
    return None if section.is_fedavg else after_steps(_rule(section, f, cohort), section.steps, f)


def _rule(section: poisoning.Defence, f: int, cohort: Cohort) -> Defence:
    match section.name:
        case "mean":
            return lambda updates, context: Decision(weighted_mean(updates, context.sizes))
        case "oracle":
            return partial(oracle, attackers=cohort.attackers.tolist())
        case "probe":
            return probe
        case "pid":
            return Pid(**section.pid_settings())
        case "centred_clipping":
            return partial(robust.centred_clipping, radius=section.radius)
        case name if name in poisoning.NEED_ATTACKER_COUNT:
            return partial(getattr(robust, name), f=f)
        case name if not is_plugin(name):
            return getattr(robust, name)
    return Plugin.find(section.name, cohort.folder).load(section.options, "updates", "context")
