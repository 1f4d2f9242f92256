"""The threat model of a study's attacks, in words, for every caption."""

from collections import defaultdict
from typing import Any

from fedassay.analysis.results import Results
from fedassay.errors import listed
from fedassay.study.sections.poisoning import AttackSection


def threat_model(results: Results) -> str:
    """Who attacks, what they know, and whether they keep the privacy rules. Empty without one."""
    cells = [
        (cell, _attack(cell)) for cell in results.study["cells"] if "attack" in cell["settings"]
    ]
    cells = [(cell, attack) for cell, attack in cells if attack.count]
    if not cells:
        return ""
    knowing: dict[str, dict[str, None]] = defaultdict(dict)
    for _, attack in cells:
        knowing[attack.knowledge][_name(attack)] = None
    more = [
        f"; and {what}" + (f" under {listed(names, 8)}" if len(knowing) > 1 else "")
        for what, names in knowing.items()
        if what
    ]
    knowledge = "their own records and the model" + "".join(more)
    obeying = {attack.obeys_privacy for cell, attack in cells if "privacy" in cell["settings"]}
    return f"Threat model: {_who(cells)}. Attackers know {knowledge}.{_privacy(obeying)}"


def _attack(cell: dict[str, Any]) -> AttackSection:
    """Results that lack the key are from when every attacker obeyed."""
    return AttackSection.model_validate({"obeys_privacy": True} | cell["settings"]["attack"])


def _name(attack: AttackSection) -> str:
    marks = [
        word for word in ("optimised", "bounded", "adaptive") if attack.keywords.get(word) is True
    ]
    return " ".join([*marks, attack.method.label])


def _who(cells: list[tuple[dict[str, Any], AttackSection]]) -> str:
    counts: dict[int, set[int]] = defaultdict(set)
    sites: dict[str, None] = {}
    for cell, attack in cells:
        names = cell["clients"]
        if attack.sites:
            sites[" with ".join(names[number] for number in attack.named(names))] = None
        else:
            counts[len(names)].add(attack.count)
    parts = [
        f"{' or '.join(map(str, sorted(own)))} of {total} clients, drawn by seed"
        for total, own in counts.items()
    ]
    if sites:
        parts.append(f"site {listed(sites)}" + (", in turn" if len(sites) > 1 else ""))
    return f"the attackers are {'; or '.join(parts)}"


def _privacy(obeying: set[bool]) -> str:
    if not obeying:
        return ""
    if obeying == {True}:
        return " They keep the privacy rules, which flatters the defences."
    unless = "Unless they obey privacy, they" if True in obeying else "They"
    return f" {unless} skip clipping and noise while declaring both, and have no ε."
