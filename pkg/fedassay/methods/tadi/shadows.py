"""The shadow trainings on which the attacker is fitted."""

from fedassay.methods.tadi.options import UNLIKE_SHADOWS
from fedassay.study.keys import Conflict
from fedassay.study.load import SETTING_KEYS, cells_of
from fedassay.study.phases import Phase, trained
from fedassay.study.rehearsal import cut_down, without_repeats
from fedassay.study.settings import Settings
from fedassay.study.study import Cell
from fedassay.study.sweep import MAX_RUNS, check_sweep


def shadows(settings: Settings) -> list[Phase]:
    """Matched ones have negative seeds, so never a target's."""
    like, section = trained(settings.resolved()), settings.inferences["tadi"]
    tadi, watched_by = section.own, (section.watching,)
    if tadi.protocol == "matched":
        return [Phase("shadow", like, -1 - n, watched_by) for n in range(tadi.shadow_runs)]
    # As published, shadows are ordinary runs on the targets' own records.
    cells, seeds = cells_of(like, tadi.shadow_sweep), tadi.shadow_seeds
    variants = [cell.settings for cell in cells]
    if records := settings.data.rehearsal:
        variants = [cut_down(cell.settings, records) for cell in without_repeats(cells)]
        seeds = seeds[:2]
    arms = [trained(variant.resolved()) for variant in variants]
    return [Phase("federated", arm, seed, watched_by) for arm in arms for seed in seeds]


def check(cells: list[Cell], seeds: list[int]) -> None:
    matched = 0
    for cell in cells:
        inference = cell.settings.inferences["tadi"].own
        if inference.protocol == "matched":
            matched += inference.shadow_runs
        else:
            shadow_seeds = inference.shadow_seeds or []
            if set(shadow_seeds) & set(seeds):
                raise Conflict(
                    "inference.shadow_seeds", "shares a seed with the targets. Use others."
                )
            check_sweep(
                "inference.shadow_sweep", inference.shadow_sweep, len(shadow_seeds), SETTING_KEYS
            )
            count = cell.settings.known_client_count()
            for shadow in cells_of(cell.settings.resolved(), inference.shadow_sweep):
                own = shadow.settings.known_client_count()
                if shadow.settings.model != cell.settings.model or (count and own and own != count):
                    raise Conflict("inference.shadow_sweep", UNLIKE_SHADOWS)
    if matched > MAX_RUNS:
        raise Conflict(
            "inference.shadow_runs",
            f"this makes {matched:,} shadow runs over the sweep, and the limit is {MAX_RUNS:,}. "
            "Use fewer, or split the study.",
        )
