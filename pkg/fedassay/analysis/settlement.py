"""FACT's accounts for one run, from its local and federated test losses."""

import numpy as np

from fedassay.analysis.runs import Run
from fedassay.incentives.fact import Contract, draw_triples, optimal_contribution, payouts, rewards
from fedassay.randomness import Streams


def settle(run: Run) -> dict[str, np.ndarray]:
    fact, clients = run.settings.incentives, run.federated["clients"]
    assert fact
    declared = clients["declared_size"]
    costs = np.full(len(declared), fact.cost)
    local = run.phases["alone"]["clients"]["pooled_test_loss"]
    improvement = local - clients["pooled_test_loss"]
    reward = rewards(improvement)
    triples = draw_triples(len(declared), Streams(run.seed).generator("triples"))
    # The server cannot see what an agent really used, so it charges for what was declared.
    penalty = np.array(
        [
            Contract(fact.cost, fact.k, fact.alpha, size, int(declared.sum()) - size).penalty(size)
            for size in declared.tolist()
        ]
    )
    return {
        "cost": costs,
        "optimal_size": np.full(len(declared), optimal_contribution(fact.cost, fact.k)),
        "local_loss": local,
        "improvement": improvement,
        "reward": reward,
        "payout": payouts(costs, reward, triples),
        "penalty": penalty,
        "fact_loss": local - reward + penalty,
    }
