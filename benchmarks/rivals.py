"""Tune each rival of `probe` as `probe` was tuned: one setting for all attacks, chosen on
validation records and on seeds that no study reports. The studies in `config/` use what it prints.

    python benchmarks/rivals.py DATA_DIR
"""

import sys

import numpy as np
import torch

from validation import validated

ATTACKS = [(False, {"name": name}) for name in ("label_flip", "alie", "ipm")]
SETTINGS = [(False, None), *ATTACKS, (True, {"name": "label_flip"})]
STEPS = [{}, {"steps": ["clip"]}, {"steps": ["nnm"]}]
CANDIDATES = {
    "median": STEPS,
    "trimmed_mean": STEPS,
    "krum": STEPS,
    "multi_krum": STEPS,
    "geometric_median": STEPS,
    "centred_clipping": [{}, {"radius": 0.1}, {"radius": 0.5}],
    "fltrust": [{}],
    "flame": [{}, {"noise": 1e-4}, {"cluster": 0.6}],
    "alignins": [{}, {"deviations": 0.5}, {"deviations": 2}],
    "dnc": [{}, {"repeats": 1}, {"repeats": 1, "filtered": 1.25}],
    "pid": [{}, {"warmup": 3}, {"preset": "rit"}],
    "server_only": [{}, {"server_weight": 0.5}, {"server_weight": 2}],
}


def best(candidates):
    """The most accurate over the settings, of (score, defence)."""
    scores = [
        np.mean([validated(sys.argv[1], "digits", *one, defence)["accuracy"] for one in SETTINGS])
        for defence in candidates
    ]
    return max(scores), candidates[int(np.argmax(scores))]


if __name__ == "__main__":
    torch.set_num_threads(1)
    for name, options in CANDIDATES.items():
        found = best([{"name": name} | own for own in options])
        if name != "server_only":
            helped = best([found[1] | {"server_weight": share} for share in (0.25, 1)])
            found = max(found, helped, key=lambda pair: pair[0])
        print(f"{found[0]:.1f}", found[1], flush=True)
