"""The PID defence, after Neha Rani's project description."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from fedassay.engine.hooks import Context, Decision, weighted_mean

THRESHOLD_FACTOR = 1.5


def pid(
    updates: Tensor,
    context: Context,
    gains: Sequence[float] = (1.0, 0.05, 0.5),
    threshold: float | None = None,
    warmup: int = 10,
    cap: float = 0.3,
) -> Decision:
    """Exclude, for one round, the clients whose score u exceeds a threshold τ.

        uᵢ(t) = Kp·dᵢ(t) + Ki·Σ_{s<t} dᵢ(s) + Kd·(dᵢ(t) − dᵢ(t − 1))

    dᵢ is the distance of update i from the unweighted mean. Nobody is excluded in the first
    `warmup` rounds, and afterwards at most ⌊cap·n⌋, highest score first.

    The source gives neither gains nor τ. Unless given, τ is 1.5 times the median score of the last
    warm-up round. Under client sampling, a client's history is that of the rounds it attended.
    """
    clients = context.clients
    state = {
        "integral": torch.zeros(context.population),
        "previous": torch.full((context.population,), torch.nan),
    } | context.state
    distance = (updates - updates.mean(0)).norm(dim=1)
    terms = {
        "proportional": gains[0] * distance,
        "integral": gains[1] * state["integral"][clients],
        "derivative": gains[2] * (distance - state["previous"][clients]).nan_to_num(0),
    }
    score = terms["proportional"] + terms["integral"] + terms["derivative"]
    state["integral"] = state["integral"].index_add(0, clients, distance)
    state["previous"] = state["previous"].index_copy(0, clients, distance)
    if threshold is not None:
        state["threshold"] = torch.tensor(threshold)
    elif "threshold" not in state and context.round >= warmup:
        state["threshold"] = THRESHOLD_FACTOR * score.quantile(0.5)
    limit = state.get("threshold", torch.tensor(torch.nan))
    accepted = torch.ones(len(updates), dtype=torch.bool)
    if context.round > warmup:
        by_client = clients.argsort()
        ranked = by_client[score[by_client].argsort(descending=True, stable=True)]
        suspects = ranked[: math.floor(cap * len(updates) + 1e-9)]
        accepted[suspects] = score[suspects] <= limit
    log = {"distance": distance, **terms, "score": score, "threshold": limit.expand(len(score))}
    return Decision(weighted_mean(updates, context.sizes, accepted), accepted, state, log)
