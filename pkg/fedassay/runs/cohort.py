"""The clients of one phase: their shards, roles and places in the graph."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import networkx as nx
import numpy as np

from fedassay.data.dataset import Dataset
from fedassay.data.shards import Shards
from fedassay.engine.sampling import Sampling
from fedassay.runs.schedule import Schedule
from fedassay.runs.sharding import attackers, free_riders
from fedassay.study.phases import Phase
from fedassay.study.settings import Settings
from fedassay.topology.graphs import build_graph, degrees


@dataclass(frozen=True)
class Cohort:
    phase: Phase
    dataset: Dataset
    shards: Shards
    folder: Path
    """Where the study's relative paths start."""
    pretrained: Path | None = None
    """The folder of the weights from which the model starts."""

    @property
    def settings(self) -> Settings:
        return self.phase.settings

    @property
    def count(self) -> int:
        return len(self.shards.names)

    @cached_property
    def attackers(self) -> np.ndarray:
        return attackers(self.settings, self.count, self.phase.seed)

    @cached_property
    def free_riders(self) -> np.ndarray:
        return free_riders(self.settings, self.count)

    @cached_property
    def graph(self) -> nx.Graph:
        return build_graph(self.settings.topology, self.shards.names, self.phase.seed, self.folder)

    @cached_property
    def regions(self) -> np.ndarray:
        return self.settings.topology.region_of(self.count)

    @cached_property
    def degrees(self) -> np.ndarray:
        # Cliques have too many edges to build for the sake of their degrees.
        if self.settings.topology.name == "complete":
            return np.full(self.count, self.count - 1)
        if self.settings.topology.name == "hierarchical":
            return np.bincount(self.regions)[self.regions] - 1
        return degrees(self.graph)

    @cached_property
    def schedule(self) -> Schedule:
        training = self.settings.training
        return Schedule.of(training, -(-int(self.shards.sizes.max()) // training.batch_size))

    @cached_property
    def sampling(self) -> Sampling:
        training, privacy = self.settings.training, self.settings.privacy
        return Sampling(
            self.shards.sizes,
            training.batch_size,
            training.local_epochs or 1,
            training.local_steps,
            poisson=privacy is not None and privacy.level == "record",
            ends=self.schedule.ends,
        )
