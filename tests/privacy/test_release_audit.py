"""The quick form of `benchmarks/release_audit.py`."""

import runpy
from pathlib import Path

import pytest

AUDIT = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "release_audit.py"))
TRIALS = 52
"""The fewest with which a perfect attacker can show more than ε = 1."""


@pytest.mark.parametrize("case", [*AUDIT["UNITS"], *AUDIT["FAULTS"]])
def test_only_a_fault_lets_a_released_folder_tell_more_than_epsilon(case, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    bound, _ = AUDIT["audit"](case, TRIALS, tmp_path)
    assert (bound > AUDIT["EPSILON"]) == (case in AUDIT["FAULTS"])
