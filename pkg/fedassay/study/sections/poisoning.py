"""The `attack` and `defence` sections."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from fedassay.study.keys import (
    PLUGIN,
    ClassName,
    Conflict,
    Count,
    Natural,
    Options,
    Positive,
    Section,
    Share,
    When,
    one_of,
)

DATA_ATTACKS = ("label_flip", "backdoor")
SCALED_ATTACKS = ("sign_flip", "gaussian", "alie", "ipm")
ATTACKS = (*DATA_ATTACKS, *SCALED_ATTACKS, "min_max", "evade", PLUGIN)
NEED_ATTACKER_COUNT = ("trimmed_mean", "krum", "multi_krum")
NEED_CLEAN_SET = ("fltrust", "probe")
DEFENCES = (
    *("mean", "pid", "median", "geometric_median", "centred_clipping"),
    *(*NEED_ATTACKER_COUNT, *NEED_CLEAN_SET, "oracle", PLUGIN),
)
PID_PRESETS: dict[str, Options] = {
    "default": {"gains": [1.0, 0.05, 0.5], "warmup": 10, "cap": 0.3},
    "rit": {"gains": [1.0, 0.5, 0.05], "warmup": 0, "cap": 1.0},
    "made": {"gains": [1.0, 0.5, 0.1], "warmup": 0, "cap": 1.0},
}

_PID = When("name", "pid")
_Gains = Annotated[list[Annotated[float, Field(ge=0)]], Field(min_length=3, max_length=3)]
_THRESHOLD_RULES = one_of("median", "chebyshev")
_Threshold = Annotated[
    Positive | str, BeforeValidator(lambda v: _THRESHOLD_RULES.func(v) if type(v) is str else v)
]


class Attack(Section):
    """Clients that poison the model. Who they are follows the seed."""

    name: Annotated[str, one_of(*ATTACKS)] = "label_flip"
    """A built-in attack, or your function that returns one."""
    clients: Natural
    """How many attackers there are."""
    fraction: Annotated[Share | None, When("name", *DATA_ATTACKS)] = None
    """The share of an attacker's records that it poisons: by default 1, or 0.5 for a backdoor."""
    flip: Annotated[str, one_of("shift", "random", "targeted"), When("name", "label_flip")] = (
        "shift"
    )
    """To the next class, to a random other one, or from `source` to `target`."""
    source: Annotated[ClassName | None, When("flip", "targeted", required=True)] = None
    """The class that a targeted flip relabels."""
    target: Annotated[ClassName | None, When("name", *DATA_ATTACKS)] = None
    """The class that a targeted flip or a backdoor aims at. By default the first."""
    scale: Annotated[Positive | None, When("name", *SCALED_ATTACKS)] = None
    """The sign flip's factor (1), the noise's deviation (1), ALIE's z or IPM's ε (2)."""
    start: Count = 1
    """The first round of the attack."""
    period: Count | None = None
    """Attack for this many rounds, be honest for as many, and so on."""
    options: Annotated[Options, When("name", PLUGIN)] = {}
    """Keyword arguments for your function."""

    @model_validator(mode="after")
    def _aims_at_a_class(self) -> Self:
        if self.name == "label_flip" and self.flip != "targeted" and self.target is not None:
            raise Conflict(
                "target", "applies to a targeted flip. Set flip: targeted, or remove it."
            )
        return self

    @property
    def is_targeted(self) -> bool:
        return self.name == "backdoor" or (self.name == "label_flip" and self.flip == "targeted")

    def is_active(self, round: int) -> bool:
        since = round - self.start
        return since >= 0 and not (self.period and since // self.period % 2)


class Defence(Section):
    """How the server turns updates into the next model."""

    name: Annotated[str, one_of(*DEFENCES)] = "mean"
    """`mean` is FedAvg, and `oracle` is told who the attackers are."""
    steps: list[Annotated[str, one_of("clip", "nnm")]] = []
    """Applied first, in order: clipping to the median norm, and nearest-neighbour mixing."""
    tolerate: Natural | None = None
    """f, for trimming, Krum and `nnm`. By default the true number of attackers: their best case."""
    radius: Annotated[Positive | None, When("name", "centred_clipping")] = None
    """By default the median distance from the previous aggregate."""
    preset: Annotated[str, one_of(*PID_PRESETS), _PID] = "default"
    """Which published PID. It sets the defaults of the next four keys."""
    gains: Annotated[_Gains | None, _PID] = None
    """[Kp, Ki, Kd]."""
    threshold: Annotated[_Threshold | None, _PID] = None
    """A constant; `median` for 1.5 × each round's median score; or `chebyshev`."""
    warmup: Annotated[Natural | None, _PID] = None
    """Rounds in which nobody is excluded."""
    cap: Annotated[Share | None, _PID] = None
    """The largest share of clients excluded in a round."""
    options: Annotated[Options, When("name", PLUGIN)] = {}
    """Keyword arguments for your function."""

    @property
    def is_fedavg(self) -> bool:
        return self.name == "mean" and not self.steps

    @property
    def counts_attackers(self) -> bool:
        return self.name in NEED_ATTACKER_COUNT or "nnm" in self.steps

    def pid_settings(self) -> Options:
        keys = ("preset", "gains", "threshold", "warmup", "cap")
        return PID_PRESETS[self.preset] | {k: v for k, v in self.resolved().items() if k in keys}
