"""An empirical lower bound on ε, from canaries that pass through the real training code.

The run's own model would hide most of a fault, so the canaries train a linear model whose every
weight is one trial of the worst case. Sampling, clipping, noise, executor and round loop are the
run's own.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import beta
from torch import Tensor, nn

from fedassay.engine.aggregate import Mixing
from fedassay.engine.convolutional import ConvolutionalNetwork
from fedassay.engine.federation import Federation
from fedassay.engine.flat import Tensors
from fedassay.engine.hooks import Context
from fedassay.engine.noise import Noise
from fedassay.engine.optimiser import Optimiser
from fedassay.engine.records import Records
from fedassay.engine.sampling import Sampling
from fedassay.engine.stacked import StackedExecutor
from fedassay.randomness import Streams

CONFIDENCE = 0.999
CANARIES_PER_CLIENT = 250
OVERSIZE = 1000
"""A canary's gradient or update is this many clip norms long, so unclipped it gives itself away."""


@dataclass(frozen=True)
class Audit:
    """Of one client of `run`, which attended `rounds` rounds and took `steps` steps."""

    run: Federation
    noise: Noise
    client: int
    rounds: int
    steps: int

    def lower_bound(self, trials: int, delta: float) -> float:
        if not self.rounds:
            return 0.0
        scores = self._record_scores if self.noise.level == "record" else self._silo_scores
        return epsilon_lower_bound(*scores(max(1, trials // 2)), delta)

    def _record_scores(self, pairs: int) -> tuple[np.ndarray, np.ndarray]:
        """Canary j has feature j alone. Each client holds the first half of them, and blank records
        that bring its sampling rate to the audited client's."""
        half, per_epoch = min(pairs, CANARIES_PER_CLIENT), self.run.sampling.steps_per_epoch
        batch = -(-half // int(per_epoch[self.client]))
        inputs = torch.eye(2 * half)[: half + 1] * OVERSIZE * self.noise.clip
        inputs[half] = 0
        shard = np.minimum(np.arange(batch * per_epoch[self.client]), half)
        executor = self.run.local.executor
        is_fast = isinstance(executor, StackedExecutor)
        model: nn.Module = nn.Linear(2 * half, 2, bias=False)
        if isinstance(getattr(executor, "network", None), ConvolutionalNetwork):
            model = nn.Sequential(nn.Conv2d(2 * half, 2, 1, bias=False), nn.Flatten())
            inputs = inputs[..., None, None]
        records = Records(inputs, torch.zeros(half + 1, dtype=torch.int64), 2)
        shards = [shard] * -(-pairs // half)
        ends = np.arange(1, self.rounds + 1) * self.steps // self.rounds
        sampling = Sampling(np.full(len(shards), len(shard)), batch, poisson=True, ends=ends)
        # So small a rate that the gradients stay as they began.
        lr = 1e-12 / self.noise.clip**2
        scores = self._train(model, records, shards, sampling, lr, is_fast)
        return scores[:, :half].ravel(), scores[:, half:].ravel()

    def _silo_scores(self, pairs: int) -> tuple[np.ndarray, np.ndarray]:
        """Each client is a trial, with one of two records that pull in opposite directions."""
        tiny = 1e-9 / self.noise.clip
        records = Records(torch.full((2, 1), tiny), torch.arange(2), 2)
        shards = [np.array([label]) for label in (0, 1) for _ in range(pairs)]
        sampling, lr = (
            Sampling(np.ones(len(shards), np.int64), 1),
            OVERSIZE * self.noise.clip / tiny,
        )
        scores = self._train(nn.Linear(1, 2, bias=False), records, shards, sampling, lr, True)
        return scores[:pairs, 0], scores[pairs:, 0]

    def _train(
        self,
        model: nn.Module,
        records: Records,
        shards: list[np.ndarray],
        sampling: Sampling,
        lr: float,
        is_fast: bool,
    ) -> np.ndarray:
        """`[clients, features]`: how far each client's updates moved a feature towards class 0."""
        nn.init.zeros_(next(model.parameters()))
        multipliers = np.full(len(shards), self.noise.multipliers[self.client])
        federation = Federation(
            model=model,
            records=records.to(self.run.records.device),
            shards=shards,
            sizes=sampling.sizes,
            test_rows=np.zeros(0, np.int64),
            sampling=sampling,
            optimiser=Optimiser(),
            learning_rates=[lr] * self.rounds,
            streams=self.run.streams,
            mixing=Mixing(np.zeros(len(shards), np.int64)),
            # Not the run's own streams, since the result must tell nothing of its noise.
            noise=Noise(
                self.noise.level,
                self.noise.clip,
                multipliers,
                Streams(self.run.streams.integer("audit")),
            ),
            observers={"audit": _add_up},
            evaluated=[],
            allow_stacked=is_fast,
        )
        sums = federation.run().of_hook("audit")["sums"].view(len(shards), 2, -1)
        return (sums[:, 0] - sums[:, 1]).numpy()


def _add_up(updates: Tensor, context: Context) -> Tensors:
    sums = context.state.get("sums", torch.zeros(context.population, updates.shape[1]).double())
    return {"sums": sums.index_add(0, context.clients, updates.double())}


def epsilon_lower_bound(inside: np.ndarray, outside: np.ndarray, delta: float) -> float:
    """(ε, δ)-DP needs TPR ≤ e^ε·FPR + δ of every test, so ε ≥ ln((TPR − δ) / FPR).

    The thresholds are the 1st, 2nd, 4th, … most extreme scores of either side. Each rate is taken
    at its Clopper–Pearson limit, and Bonferroni's correction makes all limits hold together.
    """
    places = 2 ** np.arange(min(len(inside), len(outside)).bit_length())
    risk, bounds = (1 - CONFIDENCE) / (4 * len(places)), [1.0]
    for hits, misses in ((inside, outside), (-outside, -inside)):
        found = (hits > np.sort(misses)[-places, None]).sum(1)
        true_rate = np.nan_to_num(beta.ppf(risk, found, len(hits) - found + 1))
        false_rate = beta.isf(risk, places, len(misses) - places + 1)
        bounds += ((true_rate - delta) / false_rate).tolist()
    return float(np.log(max(bounds)))
