"""`probe`: trust the clients whose updates keep moving predictions towards the true labels.

Distance from a centroid measures label skew and DP noise as much as malice. `probe` looks instead
at what an update does to the logits of the server's clean records.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from fedassay.defences.geometry import combine, distances_to, gram, shrink_factors
from fedassay.engine.hooks import Context, Decision

BOUND = 1.5
MEMORY = 0.8
FLOOR = -0.4
RAMP = 0.3
LIKENESS = 4
RESTRAINT = 0.6

NEGLIGIBLE = 0.05
"""A client that keeps less than this of its say is reported as excluded."""
DAMPING_STEPS = 4
MODEL_FLOATS = 2**23
HUGE = 1e12
"""Of a logit's change, so that sums of squares stay finite."""


def probe(updates: Tensor, context: Context) -> Decision:
    """Σ aᵢ·tᵢ·fᵢ·uᵢ / Σ tᵢ·fᵢ, where

    - fᵢ shrinks update i to 1.5 times the median, in length and in its change Dᵢ to the logits;
    - tᵢ is its `originality`, times a trust that rises from 0 to 1 as its score goes from −0.4 to
      −0.1. The score is the lesser `agreement` of two sums of its Dᵢ. DP noise fades from both,
      and a lie does not. One decays by 0.8 a round, and catches a client who turns. The other
      keeps the early rounds, whose evidence is the clearest;
    - aᵢ is its `damping`.

    It reads nothing that a client declares, so no lie about size or noise can pay. It assumes an
    honest majority.
    """
    changes, factors = bounded_changes(updates, context)
    sums = context.state.get("sums", changes.new_zeros(2, context.population, *changes.shape[1:]))
    recent, total = sums[:, context.clients]
    remembered = torch.stack([MEMORY * recent + changes, total + changes])
    score = torch.stack([agreement(sums, context) for sums in remembered]).amin(0)
    say = ((score - FLOOR) / RAMP).clamp(0, 1) * originality(changes.flatten(1)).minimum(
        originality(updates)
    )
    shares = say / (say * factors).sum().clamp(min=1e-30)
    damped = damping(changes, shares.float(), context).nan_to_num(0)
    accepted = say * damped > NEGLIGIBLE
    weights = shares * damped * factors * accepted
    log = {"score": score, "threshold": torch.full_like(score, FLOOR), "weight": weights}
    state = {"sums": sums.index_copy(1, context.clients, remembered)}
    return Decision(combine(weights, updates), accepted, state, log)


def bounded_changes(updates: Tensor, context: Context) -> tuple[Tensor, Tensor]:
    """Each shrunk update's change to the logits, and the factor by which it was shrunk."""
    norms = distances_to(updates)
    factors = shrink_factors(norms, BOUND * norms.median())
    changes = logit_changes(updates, factors, context)
    effects = changes.flatten(1).norm(dim=1)
    further = shrink_factors(effects, BOUND * effects.median())
    return changes * further[:, None, None], factors * further


def originality(vectors: Tensor) -> Tensor:
    """min(1, median k / kᵢ), where kᵢ = Σⱼ max(0, cos(vᵢ, vⱼ))⁴ counts the clients who say what i
    says. So a minority in unison counts about once, and a majority that agrees loses nothing."""
    products = gram(vectors)
    lengths = products.diagonal().sqrt().clamp(min=1e-100)
    alike = (products / lengths / lengths[:, None]).clamp(min=0).pow(LIKENESS).sum(1).clamp(min=1)
    return (alike.median() / alike).clamp(max=1)


def damping(changes: Tensor, shares: Tensor, context: Context) -> Tensor:
    """The a ∈ [0, 1]ⁿ that minimises ln L + 0.6·Σ shareᵢ·(1 − aᵢ)², where L is the
    clean cross-entropy after the logits change by Σ aᵢ·shareᵢ·Dᵢ. This catches harm that shows only
    when updates add up. Each step tries several lengths along the projected gradient."""
    assert context.clean
    labels, start = context.clean.labels, context.clean.logits(context.weights[:1])[0]
    truth, flat = one_hot(labels, start.shape[1]).T, changes.mT.flatten(1)
    kept = torch.ones(1, len(shares))
    lengths = 0.5 ** torch.arange(8.0)[:, None]
    for _ in range(DAMPING_STEPS):
        logs = (start.T + (kept * shares @ flat).view(-1, *truth.shape)).log_softmax(1)
        losses = (logs * truth).sum((1, 2)).neg().clamp(min=1e-9)
        best = (losses.log() + RESTRAINT * (1 - kept) ** 2 @ shares).argmin()
        slopes = flat @ (logs[best].exp() - truth).flatten() / losses[best]
        found = kept[best]
        aim = (1 - slopes / (2 * RESTRAINT)).clamp(0, 1)
        kept = torch.cat([found + lengths * (aim - found), found[None]])
    return found


def logit_changes(updates: Tensor, factors: Tensor, context: Context) -> Tensor:
    """`[rows, records, classes]`. A shift of all of a record's logits changes nothing, and is
    removed."""
    assert context.clean
    start, size = context.weights[:1], max(1, MODEL_FLOATS // updates.shape[1])
    parts = zip(updates.split(size), factors.float()[:, None].split(size), strict=True)
    after = torch.cat([context.clean.logits(start + part * factor) for part, factor in parts])
    changes = (after - context.clean.logits(start)).nan_to_num(0, 0, 0).clamp(-HUGE, HUGE)
    return changes - changes.mean(2, keepdim=True)


def agreement(changes: Tensor, context: Context) -> Tensor:
    """Each row's cosine with the one-hot labels, after each logit's mean over the records is taken
    from both, which removes the client's label prior. A record counts 1/√(its class's size), so
    that a common class does not decide alone."""
    assert context.clean
    labels = context.clean.labels
    weights = labels.bincount()[labels].rsqrt()[:, None]
    weights /= weights.sum()
    both = torch.cat([changes, one_hot(labels, changes.shape[2])[None]])
    centred = normalize(((both - (both * weights).sum(1, True)) * weights.sqrt()).flatten(1))
    return centred[:-1] @ centred[-1]
