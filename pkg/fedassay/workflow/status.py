"""The state of each run of a study, in words."""

from collections import Counter

from fedassay.study.phases import run_phases, shadow_phases
from fedassay.workflow.markers import FINISHED, read_marker
from fedassay.workflow.plan import Plan

STATES = ("failed", "running", "interrupted", "waiting", FINISHED)
"""A run is in the first of these that any of its trainings is in."""


def status_text(plan: Plan) -> str:
    study, lines, counts = plan.study, [], Counter[str]()
    found = {key: read_marker(plan.marker(phase)) for key, phase in plan.phases.items()}
    for cell in study.cells:
        shadows = shadow_phases(cell.settings) if cell.settings.inference else []
        swept = [f"{key} = {value}" for key, value in cell.swept.items()]
        for seed in study.seeds:
            phases = [*run_phases(cell.settings, seed).values(), *shadows]
            marks = [found[phase.key].partition(": ") for phase in phases]
            state, _, cause = min(marks, key=lambda mark: STATES.index(mark[0]))
            counts[state] += 1
            line = f"{state:<12}{cell.run_name(seed)}  {'; '.join([f'seed {seed}', *swept])}"
            lines.append(f"{line}\n{'':<12}{cause}" if cause else line)
    totals = ", ".join(f"{counts[state]} {state}" for state in STATES[::-1] if counts[state])
    return "\n".join([*lines, f"{study.name}: {totals}"])
