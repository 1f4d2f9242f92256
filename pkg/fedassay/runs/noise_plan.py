"""Each client's noise, set before training, and the privacy that it buys."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedassay.errors import FedassayError
from fedassay.privacy import fulcrum
from fedassay.privacy.accounting import MULTIPLIER_RANGE, Mechanism, calibrate, epsilon, epsilon_rdp
from fedassay.privacy.regional import LEVELS, Regions, lateral_floor, prior_entropy
from fedassay.randomness import Streams
from fedassay.runs.cohort import Cohort
from fedassay.study.sections.privacy import Privacy

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class NoisePlan:
    cohort: Cohort
    privacy: Privacy

    @cached_property
    def planned_steps(self) -> np.ndarray:
        """Noisy releases by a client that takes part in every round."""
        rounds = self.cohort.schedule.rounds
        if self.privacy.level == "record":
            return self.cohort.sampling.steps_after(rounds)
        return np.full(self.cohort.count, rounds)

    @cached_property
    def multipliers(self) -> np.ndarray:
        multipliers = self._allocate()
        if multipliers.min() < MULTIPLIER_RANGE[0] * (1 - 1e-9):
            raise FedassayError(
                f"privacy: this leaves a client a noise multiplier of {multipliers.min():.2g}, "
                f"below the least that can be accounted, {MULTIPLIER_RANGE[0]:g}. Add noise."
            )
        return multipliers

    def client_columns(self, steps: np.ndarray) -> Columns:
        """What each client can claim after `steps` noisy releases."""
        pairs = list(zip(self.multipliers.tolist(), self._mechanisms(steps), strict=True))
        columns = {
            "noise_multiplier": self.multipliers,
            "sample_rate": np.array([mechanism.rate for _, mechanism in pairs]),
            "steps": steps,
            "epsilon": np.array([epsilon(*pair) for pair in pairs]),
            "epsilon_rdp": np.array([epsilon_rdp(*pair) for pair in pairs]),
            "delta": np.full(len(pairs), self.privacy.delta),
            "leverage": np.full(len(pairs), np.nan) if self._leverage is None else self._leverage,
        }
        if self.privacy.observer == "region":
            effective = self._regions.effective_multipliers(self.multipliers).tolist()
            pairs = list(zip(effective, self._mechanisms(steps), strict=True))
            bounds = self._regions.bounds(self.multipliers, self._floors)
            columns |= {
                "region": self.cohort.regions,
                "epsilon_region": np.array([epsilon(*pair) for pair in pairs]),
                "epsilon_region_rdp": np.array([epsilon_rdp(*pair) for pair in pairs]),
                "bound_nats": np.minimum(bounds, prior_entropy(self.privacy.kappa)),
            }
        return columns

    def run_columns(self) -> Columns:
        """`saving` is in the variance Σ wᵢ²σᵢ² that reaches the model, against the one σ for all
        that protects the worst-placed client as well."""
        columns: dict[str, object] = {}
        if not self.privacy.noise_multiplier:
            weights = self.cohort.shards.declared.astype(float) ** 2
            spent = weights @ (self.multipliers / self._uniform_multiplier) ** 2 / weights.sum()
            columns["saving"] = round(1 - spent, 12) + 0.0
        if (allocation := self._fulcrum) is not None:
            is_fulcrum = self.privacy.allocation == "fulcrum"
            score = allocation.k_star if is_fulcrum else allocation.k_uniform
            columns |= {
                "k_star": score,
                "k_uniform": allocation.k_uniform,
                "k_gap": allocation.k_uniform - score,
                "k_vacuous": score >= np.log(LEVELS),
            }
        return {name: np.asarray(value) for name, value in columns.items()}

    def _mechanisms(self, steps: np.ndarray) -> list[Mechanism]:
        delta = self.privacy.delta
        if self.privacy.level == "silo":
            # Replacing a silo's data can move its clipped update by twice the clip norm.
            return [Mechanism(1.0, n, delta, sensitivity=2.0) for n in steps.tolist()]
        rates = self.cohort.sampling.rate.tolist()
        return [Mechanism(rate, n, delta) for rate, n in zip(rates, steps.tolist(), strict=True)]

    def _allocate(self) -> np.ndarray:
        privacy, count = self.privacy, self.cohort.count
        if privacy.noise_multiplier:
            return np.full(count, privacy.noise_multiplier, float)
        if privacy.observer == "region":
            return self._allocate_by_region()
        if privacy.epsilon:
            mechanisms = self._mechanisms(self.planned_steps)
            return np.array([calibrate(privacy.epsilon, mechanism) for mechanism in mechanisms])
        if privacy.allocation == "fulcrum" and self._fulcrum:
            return self._fulcrum.multipliers
        assert privacy.budget
        return np.full(count, np.sqrt(privacy.budget / count))

    @cached_property
    def _uniform_multiplier(self) -> float:
        if self.privacy.observer != "region":
            return float(self.multipliers.max())
        if self.privacy.bound or self.privacy.budget:
            reached = self._regions.bounds(self.multipliers, self._floors).max()
            return float(self._regions.for_bound(reached, self._floors).max())
        effective = self._regions.effective_multipliers(self.multipliers).min()
        return float(self._regions.for_effective(effective).max())

    @cached_property
    def _leverage(self) -> np.ndarray | None:
        cohort = self.cohort
        match self.privacy.leverage if self.privacy.level == "record" else None:
            case "degree":
                return cohort.degrees.astype(float)
            case "scaled_degree":
                eta, classes = cohort.settings.clients.eta, cohort.dataset.classes
                return fulcrum.scaled_degree(cohort.degrees, eta, classes)
            case "dataset_size":
                return fulcrum.dataset_size(cohort.shards.declared)
            case "group_size":
                return fulcrum.group_size(cohort.regions)
        return None

    @cached_property
    def _fulcrum(self) -> fulcrum.Allocation | None:
        if self._leverage is None or not self.privacy.budget:
            return None
        rounds, batch_size = self.cohort.schedule.rounds, self.cohort.sampling.batch_size
        a = fulcrum.mechanism_term(rounds, self.privacy.clip, batch_size)
        return fulcrum.allocate(self._leverage, a, self.privacy.budget)

    @cached_property
    def _regions(self) -> Regions:
        cohort = self.cohort
        return Regions(cohort.shards.declared, cohort.regions, cohort.schedule.rounds)

    @cached_property
    def _floors(self) -> np.ndarray:
        floor, kappa = self.privacy.floor, self.privacy.kappa
        members = self._regions.members.tolist()
        return np.array([lateral_floor(m, kappa) if floor is None else floor for m in members])

    def _allocate_by_region(self) -> np.ndarray:
        privacy, regions = self.privacy, self._regions
        if privacy.epsilon:
            z = calibrate(privacy.epsilon, self._mechanisms(self.planned_steps)[0])
            least = regions.for_effective(z)
        else:
            bound = privacy.bound or regions.bound_for_budget(privacy.budget or 0, self._floors)
            if bound <= self._floors.max():
                raise FedassayError(
                    f"privacy.bound: other silos' data alone reveal {self._floors.max():.3f} nats, "
                    "and no noise can undo that. Set a higher bound."
                )
            least = regions.for_bound(bound, self._floors)
        rng = Streams(self.cohort.phase.seed).generator("allocation")
        multipliers = regions.shaped(privacy.allocation, least, rng)[regions.region_of]
        if privacy.budget:
            multipliers *= np.sqrt(privacy.budget / regions.variances(multipliers).sum())
        return multipliers
