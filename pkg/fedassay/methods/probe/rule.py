"""`probe`: exclude the clients whose updates keep moving predictions away from the true labels.

Distance from a centroid measures label skew and DP noise as much as malice. `probe` looks instead
at what an update does to the logits of the server's clean records.
"""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from fedassay.defences.geometry import combine, distances_to, shrink_factors
from fedassay.engine.hooks import Context, Decision

MEMORY = 0.85
FLOOR = -0.2
GAP = 0.35
NOISE_DEVIATIONS = 1.4
LEAST_SIGNAL = 0.25
BOUND = 1.5
RESTRAINT = 0.2
NEGLIGIBLE = 0.05
DAMPING_STEPS = 12
LEAST_LOSS = 0.05
OUTLIER = 5.0
DECOYS = 4
MODEL_FLOATS = 2**23


def probe(updates: Tensor, context: Context) -> Decision:
    """1. Bound. Each update is shrunk to the size that its steps and declared noise explain, both
       as a vector and in its effect on the logits. One that is 5 times too long is excluded.
    2. Remember. Eᵢ ← 0.85·Eᵢ + Dᵢ, where Dᵢ is the change that update i makes to the logits. DP
       noise has mean zero, so it fades from this sum, and a lie does not.
    3. Score. Take the cosines of Eᵢ with the one-hot labels and with the model's errors, after
       each logit's mean over the records is subtracted, which removes the client's label prior.
       The length that the client's noise adds is taken out, up to half, and the cosines are raised
       by 1.4 deviations of what that noise alone could do.
    4. Exclude, for this round, a client with a cosine below both −0.2 and the upper quartile less
       0.35. The logged score is the lesser cosine's distance above that limit.
    5. Damp. Average the rest by size, each scaled by the aᵢ of `damping`. This catches harm that
       shows only when updates add up. A client damped below 5% counts as excluded.

    It uses only the updates, the declared sizes and noise, and the clean records. It assumes an
    honest majority.
    """
    assert context.clean
    clients = context.clients
    changes, factors, is_outlier, decoys = bounded_changes(updates, context)
    state = {
        "changes": changes.new_zeros(context.population, *changes.shape[1:]),
        "variance": changes.new_zeros(context.population),
        "decoys": changes.new_zeros(4),
    } | context.state
    remembered = MEMORY * state["changes"][clients] + changes
    variance = MEMORY**2 * state["variance"][clients] + (factors * context.noise) ** 2
    energies = torch.cat(agreement(decoys, context), 1).square().mean(0)
    from_decoys = MEMORY * state["decoys"] + torch.cat([energies, torch.ones(1)])
    noise_along, noise_length = (variance[:, None] * from_decoys[:3] / from_decoys[3]).split(2, 1)
    along, length = agreement(remembered, context)
    length = (length**2 - noise_length).maximum(LEAST_SIGNAL * length**2).sqrt()
    doubt = NOISE_DEVIATIONS * noise_along.sqrt()
    limits = ((along / length).quantile(0.75, dim=0) - GAP).clamp(max=FLOOR)
    score = (((along + doubt) / length).clamp(max=1) - limits).amin(1)
    accepted = (score >= 0) & ~is_outlier
    shares = context.sizes * accepted / (context.sizes * accepted).sum().clamp(min=1)
    kept = damping(changes, shares, context)
    accepted &= kept > NEGLIGIBLE
    factors = factors * kept * accepted
    state = {
        "changes": state["changes"].index_copy(0, clients, remembered),
        "variance": state["variance"].index_copy(0, clients, variance),
        "decoys": from_decoys,
    }
    log = {"score": score, "threshold": torch.zeros_like(score), "scaled_by": factors}
    update = combine(factors.double() * shares, updates)
    return Decision(update, accepted, state, log)


def damping(changes: Tensor, shares: Tensor, context: Context) -> Tensor:
    """The a ∈ [0, 1]ⁿ that minimises ln(L + 0.05) + 0.2·Σ shareᵢ·(1 − aᵢ)², where L is the
    clean cross-entropy after the logits change by Σ aᵢ·shareᵢ·Dᵢ. Each step tries several lengths
    along the projected gradient."""
    assert context.clean
    labels, start = context.clean.labels, context.clean.logits(context.weights[:1])[0]
    truth, flat = one_hot(labels, start.shape[1]).T, changes.mT.flatten(1)
    kept = torch.ones(1, len(shares))
    lengths = 0.5 ** torch.arange(8.0)[:, None]
    for _ in range(DAMPING_STEPS):
        logs = (start.T + (kept * shares @ flat).view(-1, *truth.shape)).log_softmax(1)
        losses = -(logs * truth).sum((1, 2)) + LEAST_LOSS * len(labels)
        best = (losses.log() + RESTRAINT * (1 - kept) ** 2 @ shares).argmin()
        slopes = flat @ (logs[best].exp() - truth).flatten() / losses[best]
        found = kept[best]
        aim = (1 - slopes / (2 * RESTRAINT)).clamp(0, 1)
        kept = torch.cat([found + lengths * (aim - found), found[None]])
    return found


def bounded_changes(updates: Tensor, context: Context) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each shrunk update's change to the logits, the factor by which it was shrunk, whether it is
    an outlier, and the changes that some decoys of pure noise make for each unit of deviation."""
    norms = distances_to(updates)
    limits = _limits(norms, context.noise * updates.shape[1] ** 0.5, 1.1, context)
    factors = shrink_factors(norms, limits)
    changes = logit_changes(updates, factors, context)
    decoys = changes.new_zeros(1, *changes.shape[1:])
    if (level := context.noise.max()) > 0:
        noise = torch.randn(DECOYS, updates.shape[1])
        decoys = logit_changes(noise, level.expand(DECOYS), context) / level
    effects = changes.flatten(1).norm(dim=1)
    expected = context.noise * decoys.flatten(1).norm(dim=1).mean()
    further = shrink_factors(effects, _limits(effects, expected, 1.5, context)).float()
    is_outlier = norms > OUTLIER * limits
    return changes * further[:, None, None], factors.float() * further, is_outlier, decoys


def _limits(sizes: Tensor, noise: Tensor, slack: float, context: Context) -> Tensor:
    """√((1.5·m)²·steps + (slack·noise)²), where m is the median size per √step that noise leaves
    unexplained."""
    signal = ((sizes**2 - noise**2).clamp(min=0) / context.steps).median()
    return (BOUND**2 * signal * context.steps + (slack * noise) ** 2).sqrt()


def logit_changes(updates: Tensor, factors: Tensor, context: Context) -> Tensor:
    """`[rows, records, classes]`. A shift of all of a record's logits changes nothing, and is
    removed."""
    assert context.clean
    start, size = context.weights[:1], max(1, MODEL_FLOATS // updates.shape[1])
    parts = zip(updates.split(size), factors.float()[:, None].split(size), strict=True)
    after = torch.cat([context.clean.logits(start + part * factor) for part, factor in parts])
    changes = (after - context.clean.logits(start)).nan_to_num(0, 0, 0)
    return changes - changes.mean(2, keepdim=True)


def agreement(changes: Tensor, context: Context) -> tuple[Tensor, Tensor]:
    """`[rows, 2]` components, along the labels and along the model's errors, and `[rows, 1]`
    lengths, all without the label prior. A record counts 1/√(its class's size), so that a common
    class does not decide alone."""
    assert context.clean
    labels, predicted = (
        context.clean.labels,
        context.clean.logits(context.weights[:1])[0].softmax(1),
    )
    weights = labels.bincount()[labels].rsqrt()[:, None]
    weights /= weights.sum()

    def centred(values: Tensor) -> Tensor:
        return ((values - (values * weights).sum(1, keepdim=True)) * weights.sqrt()).flatten(1)

    truth, changes = one_hot(labels, changes.shape[2]), centred(changes)
    directions = normalize(centred(torch.stack([truth, truth - predicted])))
    return changes @ directions.T, changes.norm(dim=1, keepdim=True).clamp(min=1e-12)
