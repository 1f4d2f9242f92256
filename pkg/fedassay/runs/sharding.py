"""The shard stage: who holds which records, for a federation or for one of TADI's shadows."""

from dataclasses import replace

import numpy as np

from fedassay.data import partition
from fedassay.data.dataset import Dataset
from fedassay.data.raw import stratified_choice
from fedassay.data.shards import Shards
from fedassay.declare import load
from fedassay.errors import FedassayError, listed
from fedassay.randomness import Streams
from fedassay.study.keys import Conflict
from fedassay.study.phases import Phase
from fedassay.study.settings import Settings

SHADOW_ALPHAS = (0.1, 0.3, 1.0, 3.0)
SMALLEST_SILO = 16


def shard(phase: Phase, dataset: Dataset) -> Shards:
    settings, streams = phase.settings, Streams(phase.seed)
    if settings.data.augment and dataset.inputs.ndim != 4:
        raise FedassayError("data.augment: applies to images, and these are features. Remove it.")
    by_site = is_by_site(settings, dataset)
    names = settings.client_names(dataset.info.site_names)
    count = len(names)
    try:
        settings.check_client_count(count)
    except Conflict as conflict:
        raise FedassayError(f"{conflict.key}: {conflict}") from None
    clean, pool = _withhold(settings, dataset, count, streams.generator("clean"))
    rng = streams.generator("partition")
    if by_site:
        train, test = _by_site(phase, dataset, pool, rng)
    else:
        train, test = _by_partition(phase, dataset, pool, count, rng)
    declared = np.array([len(rows) for rows in train])
    if (riders := settings.free_riders) and riders.name == "less_data":
        for rider in free_riders(settings, count):
            train[rider] = train[rider][: max(1, int(riders.share * declared[rider] + 1e-9))]
    shards = Shards(names, train, test, declared, clean)
    return _shadow(shards, dataset, by_site, streams) if phase.kind == "shadow" else shards


def free_riders(settings: Settings, count: int) -> np.ndarray:
    """The last clients, as in FACT."""
    return np.arange(count - (settings.free_riders.clients if settings.free_riders else 0), count)


def attackers(settings: Settings, count: int, seed: int) -> np.ndarray:
    """Chosen by seed. More attackers add to the same ones, so the arms of a sweep stay paired."""
    order = Streams(seed).generator("attackers").permutation(count)
    order = order[~np.isin(order, free_riders(settings, count))]
    return np.sort(order[: settings.attack.clients if settings.attack else 0])


def is_by_site(settings: Settings, dataset: Dataset) -> bool:
    clients, sites = settings.clients, dataset.info.site_names
    if clients.partition == "site" and not sites:
        raise FedassayError("clients.partition: these data have no sites. Use iid or dirichlet.")
    by_site = bool(sites) and clients.partition in (None, "site")
    if by_site and clients.count not in (None, len(sites)):
        raise FedassayError(
            f"clients.count: is {clients.count}, but the data have {len(sites)} sites "
            f"({listed(sites)}). Remove it, or set clients.partition to iid or dirichlet."
        )
    return by_site


def _withhold(
    settings: Settings, dataset: Dataset, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    rows, clean = dataset.train_rows, settings.server.clean_samples
    if clean + count * settings.clients.min_size > len(rows):
        raise FedassayError(
            f"{'server.clean_samples' if clean else 'clients.count'}: {len(rows):,} training "
            f"records cannot give {settings.clients.min_size} to each of {count:,} clients"
            f"{f' and {clean:,} to the server' if clean else ''}. Ask for fewer."
        )
    labels, chosen = dataset.labels[rows], np.zeros(len(rows), bool)
    eligible = np.isin(labels, rng.permutation(np.unique(labels))[: settings.server.clean_classes])
    if clean > eligible.sum():
        raise FedassayError(
            f"server.clean_classes: these classes have only {eligible.sum():,} records. Allow more "
            "classes, or lower server.clean_samples."
        )
    chosen[eligible] = stratified_choice(labels[eligible], clean, rng)
    return rows[chosen], rows[~chosen]


def _by_site(
    phase: Phase, dataset: Dataset, pool: np.ndarray, rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    names = dataset.info.site_names

    def group(rows: np.ndarray) -> list[np.ndarray]:
        sites = dataset.sites[rows]
        ends = np.cumsum(np.bincount(sites, minlength=len(names)))
        return np.split(rows[np.argsort(sites, kind="stable")], ends[:-1])

    train = group(rng.permutation(pool))
    if empty := [name for name, rows in zip(names, train, strict=True) if not len(rows)]:
        raise FedassayError(
            f"data.site: no training record is left at {listed(empty)}. Correct the name if it is "
            "misspelt, or add or remove its rows."
        )
    if phase.settings.incentives:
        # A site cannot lend records to another, so each is capped by what it holds.
        demand = _demand(phase, names)
        train = [rows[:wanted] for rows, wanted in zip(train, demand, strict=True)]
    return train, group(dataset.test_rows)


def _class_counts(
    phase: Phase, labels: np.ndarray, classes: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    clients, totals = phase.settings.clients, np.bincount(labels, minlength=classes)
    if clients.partition == "coupled":
        # A target's mixes are the first draw of default_rng(seed), as published.
        source = np.random.default_rng(phase.seed) if phase.seed >= 0 else rng
        shares = partition.coupled_shares(count, classes, clients.eta, clients.alpha, source)
        shares = shares[:, rng.permutation(classes)] if clients.permute_classes else shares
        counts = partition.apportion(totals, shares, rng)
        if not counts.sum(1).all():
            raise FedassayError(
                f"clients.count: the coupled partition leaves one of {count} clients without "
                "records. Use fewer clients, or more data."
            )
        return counts
    sizes = _sizes(phase, len(labels), count, rng)
    if clients.partition == "regional":
        return partition.regional(totals, sizes, phase.settings.topology.region_of(count), rng)
    if clients.partition != "dirichlet":
        return partition.iid(labels, sizes, classes, rng)
    if phase.settings.incentives or clients.size:
        return partition.dirichlet_of_sizes(totals, sizes, clients.alpha, rng)
    return partition.dirichlet(totals, count, clients.alpha, clients.min_size, rng)


def _sizes(phase: Phase, available: int, count: int, rng: np.random.Generator) -> np.ndarray:
    clients = phase.settings.clients
    if phase.settings.incentives:
        return shrink(_demand(phase, phase.settings.client_names([])), available)
    if not clients.size:
        return available // count + (np.arange(count) < available % count)
    sizes = np.full(count, clients.size)
    if spread := clients.size_spread:
        drawn = rng.lognormal(-(spread**2) / 2, spread, count) * clients.size
        sizes = np.maximum(drawn.round().astype(np.int64), min(SMALLEST_SILO, clients.size))
    if sizes.sum() > available:
        raise FedassayError(
            f"clients.size: {count} clients need {sizes.sum():,} records, and there are "
            f"{available:,}. Lower it."
        )
    return sizes


def _demand(phase: Phase, names: list[str]) -> np.ndarray:
    mechanism = phase.settings.incentives
    assert mechanism
    return load(mechanism.method.code)(mechanism.own, names, phase.seed)


def shrink(demand: np.ndarray, available: int) -> np.ndarray:
    """Where more is demanded than exists, all shards shrink in proportion, rounded down."""
    total = sum(demand.tolist())
    sizes = np.array([size * min(available, total) // total for size in demand.tolist()])
    if not sizes.all():
        raise FedassayError(
            f"incentives.cost: the agents' demands add up to {total:,} records, and sharing out "
            f"the {available:,} that exist leaves one with none. Raise the lowest cost."
        )
    return sizes


def _by_partition(
    phase: Phase, dataset: Dataset, pool: np.ndarray, count: int, rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    labels, classes = dataset.labels, dataset.classes
    counts = _class_counts(phase, labels[pool], classes, count, rng)
    # A client's own test records have the class mix of its training records.
    test_rows = dataset.test_rows
    test_counts = partition.apportion(
        np.bincount(labels[test_rows], minlength=classes), counts, rng
    )
    _fill_empty(test_counts, counts)
    return partition.deal(pool, labels, counts, rng), partition.deal(
        test_rows, labels, test_counts, rng
    )


def _fill_empty(test_counts: np.ndarray, train_counts: np.ndarray) -> None:
    """Give each client a test record, as far as they go round, from the largest test shard."""
    sizes = test_counts.sum(1)
    for client in np.flatnonzero(sizes == 0):
        donor = sizes.argmax()
        if sizes[donor] < 2:
            return
        label = np.where(test_counts[donor] > 0, train_counts[client], -1).argmax()
        test_counts[[donor, client], label] += [-1, 1]
        sizes[[donor, client]] += [-1, 1]


def _shadow(like: Shards, dataset: Dataset, by_site: bool, streams: Streams) -> Shards:
    """Shards of the same sizes, resampled from the test records, which no target trains on.

    A drawn partition gives its own class mixes. Real sites' mixes are the secret, so theirs are
    drawn from Dirichlet priors.
    """
    rng, pool = streams.generator("shadow"), dataset.test_rows
    by_class = [pool[dataset.labels[pool] == label] for label in range(dataset.classes)]
    present = np.array([len(rows) > 0 for rows in by_class])
    counts = like.class_counts(dataset.labels, dataset.classes)
    if by_site:
        alpha = SHADOW_ALPHAS[streams.seed % len(SHADOW_ALPHAS)]
        counts = np.zeros_like(counts)
        counts[:, present] = rng.multinomial(
            like.sizes, rng.dirichlet(np.full(present.sum(), alpha), len(counts))
        )

    def resample(wanted: np.ndarray) -> np.ndarray:
        sources = [rows if len(rows) else pool for rows in by_class]
        picks = [
            np.resize(rng.permutation(rows), n) for rows, n in zip(sources, wanted, strict=True)
        ]
        return rng.permutation(np.concatenate(picks))

    clean = resample(np.bincount(dataset.labels[like.clean], minlength=dataset.classes))
    return replace(like, train=[resample(wanted) for wanted in counts], clean=clean)
