"""How close the audit comes to the claim, and whether it catches noise that is a third short:
`training_audit.py [TRIALS]`."""

import sys
import tempfile
import time
from unittest import mock

import fedassay
from fedassay.engine.noise import Noise

DRAWS = Noise.draws


def audited(level, epsilon, trials, shortfall):
    study = {
        "data": {"source": "digits"},
        "clients": {"count": 5},
        "training": {"rounds": 20, "batch_size": 32},
        "privacy": {"level": level, "epsilon": epsilon, "audit": trials},
        "seeds": [0],
        "figures": [],
    }
    faulty = mock.patch.object(Noise, "draws", lambda *a: (z / shortfall for z in DRAWS(*a)))
    with tempfile.TemporaryDirectory() as folder, faulty:
        started = time.process_time()
        run = fedassay.run(study, folder).table("runs").iloc[0]
        return run, time.process_time() - started


if __name__ == "__main__":
    trials = int(sys.argv[1]) if sys.argv[1:] else 20_000
    print("level, claim, audit_epsilon, direct, accused, CPU seconds; short of noise: ε, accused")
    for level in ("record", "silo"):
        for epsilon in (1, 3, 10, 30):
            (real, seconds), (short, _) = (audited(level, epsilon, trials, s) for s in (1, 1.5))
            print(
                f"{level}, {epsilon}, {real.audit_epsilon:.2f}, {real.audit_epsilon_direct:.2f}, "
                f"{real.audit_exceeds_claim}, {seconds:.0f}; {short.audit_epsilon:.2f}, "
                f"{short.audit_exceeds_claim}",
                flush=True,
            )
