"""The sections of a study file. `docs/studies.md` describes each key."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from fedassay.study.keys import (
    PLUGIN,
    Conflict,
    Count,
    Natural,
    Positive,
    Section,
    Share,
    Text,
    When,
    one_of,
)

BUNDLED = ("digits", "breast_cancer")
MEDMNIST = (
    "pathmnist",
    "dermamnist",
    "octmnist",
    "pneumoniamnist",
    "retinamnist",
    "breastmnist",
    "bloodmnist",
    "tissuemnist",
    "organamnist",
    "organcmnist",
    "organsmnist",
)
WITHOUT_SITES = (*BUNDLED, "mnist", "fashion_mnist", "cifar10", *MEDMNIST, "ham10000")
PUBLIC = (*WITHOUT_SITES, "fed_heart_disease", "fed_isic2019", "flamby")
OWN = ("table", "npz", "folder", PLUGIN)
MAX_CLIENTS = 100_000

Options = dict[str, Any]
Widths = list[Annotated[int, Field(ge=1, le=65_536)]]


def _for_source(*sources: str, required: bool = False) -> When:
    return When("source", *sources, required=required)


class Data(Section):
    source: Annotated[str, one_of(*PUBLIC, *OWN)]
    path: Annotated[Text | None, _for_source("table", "npz", "folder", "flamby", required=True)] = (
        None
    )
    label: Annotated[Text | None, _for_source("table", required=True)] = None
    site: Annotated[Text | None, _for_source("table")] = None
    patient: Annotated[Text | None, _for_source("table")] = None
    split: Annotated[Text | None, _for_source("table")] = None
    sheet: Annotated[Text | None, _for_source("table")] = None
    ignore: Annotated[list[Text], _for_source("table")] = []
    categories: Annotated[list[Text], _for_source("table")] = []
    missing: Annotated[list[Text], _for_source("table")] = []
    decimal: Annotated[str | None, one_of(".", ","), _for_source("table")] = None
    encoding: Annotated[Text, _for_source("table")] = "utf-8"
    dataset: Annotated[
        str | None,
        one_of("fed_heart_disease", "fed_isic2019"),
        _for_source("flamby", required=True),
    ] = None
    options: Annotated[Options, _for_source(PLUGIN)] = {}
    test_fraction: Annotated[float, Field(gt=0, lt=1), _for_source(*BUNDLED, "ham10000", *OWN)] = (
        0.2
    )
    split_by: Annotated[str, one_of("lesion", "image"), _for_source("ham10000")] = "lesion"
    normalise: Annotated[str, one_of("site", "pooled"), _for_source("fed_heart_disease")] = "site"
    subset: Annotated[
        str,
        one_of("complete", "available"),
        _for_source("cifar10", *MEDMNIST, "ham10000", "fed_isic2019"),
    ] = "complete"
    image_size: Annotated[
        int | None,
        Field(ge=8, le=1024),
        _for_source("ham10000", "fed_isic2019", "flamby", "folder"),
    ] = None
    augment: list[Annotated[str, one_of("crop", "hflip", "vflip", "rotate", "jitter")]] = []
    merge_classes: dict[Text, list[Text]] | None = None
    train_samples: Count | None = None
    test_samples: Count | None = None
    seed: Natural = 0

    @property
    def is_public(self) -> bool:
        return self.source in PUBLIC


class Clients(Section):
    count: Annotated[int, Field(ge=1, le=MAX_CLIENTS)] | None = None
    partition: Annotated[str | None, one_of("iid", "dirichlet", "coupled", "regional", "site")] = (
        None
    )
    alpha: Annotated[float, Field(ge=1e-3, le=1e6), When("partition", "dirichlet", "coupled")] = 0.5
    eta: Annotated[Share, When("partition", "coupled")] = 0.5
    permute_classes: Annotated[bool, When("partition", "coupled")] = False
    min_size: Annotated[Count, When("partition", "dirichlet")] = 1
    size: Annotated[Count | None, When("partition", "iid", "dirichlet", "regional")] = None
    size_spread: Annotated[float, Field(ge=0, le=3), When("partition", "regional")] = 0.0


class Server(Section):
    clean_samples: Natural = 0
    pretrain_epochs: Natural = 0

    @model_validator(mode="after")
    def _has_data_to_pretrain_on(self) -> Self:
        if self.pretrain_epochs and not self.clean_samples:
            raise Conflict("pretrain_epochs", "needs records to train on. Set clean_samples.")
        return self


class Topology(Section):
    name: Annotated[
        str,
        one_of(
            "complete",
            "ring",
            "line",
            "star",
            "hierarchical",
            "erdos_renyi",
            "barabasi_albert",
            "regular",
            "edges",
        ),
    ] = "complete"
    mixing: Annotated[str, one_of("server", "regions", "gossip")] = "server"
    regions: Annotated[list[Count] | None, When("name", "hierarchical", required=True)] = None
    p: Annotated[Share | None, When("name", "erdos_renyi", required=True)] = None
    m: Annotated[Count | None, When("name", "barabasi_albert", required=True)] = None
    k: Annotated[Count | None, When("name", "regular", required=True)] = None
    seed: Annotated[Natural | None, When("name", "erdos_renyi", "barabasi_albert", "regular")] = (
        None
    )
    path: Annotated[Text | None, When("name", "edges", required=True)] = None

    @model_validator(mode="after")
    def _can_mix(self) -> Self:
        if self.mixing == "regions" and self.name != "hierarchical":
            raise Conflict("mixing", "regions needs name: hierarchical, with regions: [sizes].")
        if self.mixing == "gossip" and self.name == "hierarchical" and len(self.regions or []) > 1:
            raise Conflict(
                "mixing",
                "gossip needs a connected graph, and regions have no edges between them. "
                "Use mixing: regions, or another graph.",
            )
        return self

    def region_of(self, count: int) -> np.ndarray:
        """Each client's region. Outside a hierarchy, each client is its own."""
        sizes = self.regions if self.name == "hierarchical" else None
        return np.repeat(np.arange(len(sizes)), sizes) if sizes else np.arange(count)


BATCH_NORM_MODELS = ("cnn_mnist", "resnet18_cifar", "resnet50")


class Model(Section):
    name: Annotated[
        str, one_of("linear", "mlp", "cnn", "cnn_cifar", "cnn_isic", *BATCH_NORM_MODELS, PLUGIN)
    ] = "mlp"
    hidden: Annotated[Widths, When("name", "mlp")] = [48]
    channels: Annotated[Widths, Field(min_length=1), When("name", "cnn")] = [32, 64, 128]
    backbone: Annotated[Text | None, When("name", "linear", "mlp")] = None
    backbone_size: Annotated[int | None, Field(ge=32, le=1024), When("name", "linear", "mlp")] = (
        None
    )
    components: Annotated[Count | None, When("name", "linear", "mlp")] = None
    weights: Annotated[Text, When("name", "resnet50")] = "timm/resnet50.a1_in1k"
    options: Annotated[Options, When("name", PLUGIN)] = {}

    @model_validator(mode="after")
    def _has_features_to_shape(self) -> Self:
        for key in ("backbone_size", "components"):
            if getattr(self, key) and not self.backbone:
                raise Conflict(
                    key, "applies to a frozen backbone. Set backbone, or remove this key."
                )
        return self

    @property
    def frozen(self) -> str | None:
        """The backbone whose features replace the images."""
        return self.backbone if self.name in ("linear", "mlp") else None

    @property
    def pretrained(self) -> str | None:
        """The weights from which the trained model starts."""
        return self.weights if self.name == "resnet50" and self.weights != "random" else None


class Training(Section):
    rounds: Annotated[int, Field(ge=1, le=1_000_000)] = 30
    local_epochs: Count | None = None
    local_steps: Count | None = None
    batch_size: Count = 32
    optimizer: Annotated[str, one_of("sgd", "adam")] = "sgd"
    lr: Annotated[float, Field(gt=0, le=1e30)] | None = None
    momentum: Annotated[float, Field(ge=0, lt=1), When("optimizer", "sgd")] = 0.0
    weight_decay: Annotated[float, Field(ge=0, le=1e30)] = 0.0
    optimizer_state: Annotated[str, one_of("reset", "keep")] = "reset"
    schedule: Annotated[str, one_of("constant", "cosine", "step")] = "constant"
    milestones: Annotated[list[Count] | None, When("schedule", "step", required=True)] = None
    gamma: Annotated[float, Field(gt=0, le=1), When("schedule", "step")] = 0.1
    clients_per_round: Count | None = None
    evaluate_every: Count = 1
    executor: Annotated[str, one_of("auto", "loop")] = "auto"

    @model_validator(mode="after")
    def _has_one_length(self) -> Self:
        if self.local_epochs and self.local_steps:
            raise Conflict("local_steps", "replaces local_epochs. Remove one of the two.")
        return self

    @property
    def initial_lr(self) -> float:
        return self.lr or {"sgd": 0.1, "adam": 1e-3}[self.optimizer]


Multiplier = Annotated[float, Field(ge=1e-3, le=1e6)]


REGIONAL_ALLOCATIONS = ("regional", "inverse_sqrt_size", "inverse_size", "permuted")


class Privacy(Section):
    level: Annotated[str, one_of("record", "silo")] = "record"
    epsilon: Annotated[float, Field(ge=0.01, le=10_000)] | None = None
    noise_multiplier: Multiplier | list[Multiplier] | None = None
    budget: Annotated[float, Field(ge=1e-6, le=1e12)] | None = None
    bound: Positive | None = None
    delta: Annotated[float, Field(ge=1e-12, lt=1)] = 1e-5
    clip: Annotated[float, Field(gt=0, le=1e6)] = 1.0
    allocation: Annotated[str, one_of("uniform", "fulcrum", *REGIONAL_ALLOCATIONS)] = "uniform"
    leverage: Annotated[
        str | None,
        one_of("degree", "scaled_degree", "dataset_size", "group_size"),
        When("level", "record"),
    ] = None
    observer: Annotated[str, one_of("client", "region")] = "client"
    floor: Annotated[float | None, Field(ge=0), When("observer", "region")] = None
    kappa: Annotated[float, Field(ge=1, le=1000), When("observer", "region")] = 20.0

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        keys = ("epsilon", "noise_multiplier", "budget", "bound")
        targets = [key for key in keys if getattr(self, key) is not None]
        if len(targets) != 1:
            raise Conflict(
                targets[-1] if targets else "epsilon",
                "privacy takes exactly one of epsilon, noise_multiplier, budget and bound. "
                + ("Keep one of them." if targets else "Add one, such as epsilon: 3."),
            )
        if self.allocation == "fulcrum" and not (
            self.level == "record" and self.budget and self.leverage
        ):
            raise Conflict(
                "allocation",
                "fulcrum shares out a noise budget and cannot promise an ε. Give it level: record, "
                "a budget and a leverage; or remove it to calibrate each client to epsilon.",
            )
        if self.observer == "region" and self.level != "silo":
            raise Conflict("observer", "region is accounted only for whole silos. Set level: silo.")
        if self.observer != "region" and (self.bound or self.allocation in REGIONAL_ALLOCATIONS):
            raise Conflict(
                "bound" if self.bound else "allocation",
                "holds only where regions aggregate securely. Declare that with observer: region "
                "and level: silo, or remove this key.",
            )
        if self.noise_multiplier and self.allocation != "uniform":
            raise Conflict(
                "allocation", "has nothing to decide beside noise_multiplier. Remove one."
            )
        return self


class Attack(Section):
    name: Annotated[str, one_of("label_flip", PLUGIN)] = "label_flip"
    clients: Natural
    fraction: Annotated[Share, When("name", "label_flip")] = 1.0
    options: Annotated[Options, When("name", PLUGIN)] = {}


class FreeRiders(Section):
    clients: Natural
    share: Annotated[float, Field(gt=0, le=1)] = 0.25


class Defence(Section):
    name: Annotated[str, one_of("mean", "pid", "oracle", PLUGIN)] = "mean"
    gains: Annotated[
        list[Annotated[float, Field(ge=0)]], Field(min_length=3, max_length=3), When("name", "pid")
    ] = [1.0, 0.05, 0.5]
    threshold: Annotated[Positive | None, When("name", "pid")] = None
    warmup: Annotated[Natural, When("name", "pid")] = 10
    cap: Annotated[float, Field(ge=0, lt=1), When("name", "pid")] = 0.3
    options: Annotated[Options, When("name", PLUGIN)] = {}


class Incentives(Section):
    name: Annotated[str, one_of("fact")] = "fact"
    cost: Positive
    k: Positive = 2.0
    alpha: Annotated[float, Field(ge=0, lt=2)] = 2 - 1e-6


class Inference(Section):
    name: Annotated[str, one_of("tadi")] = "tadi"
    sensitive_class: Natural | str = 0
    regressor: Annotated[str, one_of("lightgbm", "ridge", "mlp")] = "lightgbm"
    tune: Annotated[bool, When("regressor", "lightgbm")] = True
    organisation: Annotated[str, one_of("region", "client")] = "region"
    protocol: Annotated[str, one_of("matched", "published")] = "matched"
    shadow_runs: Annotated[int, Field(ge=2, le=1000), When("protocol", "matched")] = 20
    shadow_seeds: Annotated[
        list[Natural] | None, Field(min_length=2), When("protocol", "published", required=True)
    ] = None
    shadow_sweep: Annotated[dict[str, Any], When("protocol", "published")] = {}


class Resources(Section):
    threads: Count = 1
    mem_mb: Count = 3000
    runtime: Count = 60
