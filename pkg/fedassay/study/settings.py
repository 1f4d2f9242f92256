"""The settings of one run, and the combinations that are refused."""

import copy
from collections.abc import Collection, Iterator
from typing import Annotated, Any, Self

from pydantic import model_validator

from fedassay.declare import Baseline
from fedassay.names import fold, natural_order
from fedassay.plugins import is_plugin
from fedassay.registry import declared
from fedassay.study import regression
from fedassay.study.keys import Conflict, Section, one_of
from fedassay.study.methods import MethodSection
from fedassay.study.sections.algorithm import AlgorithmSection
from fedassay.study.sections.data import WITHOUT_SITES, Data
from fedassay.study.sections.federation import NEEDS_PUBLIC_RECORDS, Clients, Server, Topology
from fedassay.study.sections.incentives import FreeRiders, Incentives
from fedassay.study.sections.inference import Inference, Inferences
from fedassay.study.sections.model import BATCH_NORM_MODELS, Model
from fedassay.study.sections.poisoning import AttackSection, DefenceSection
from fedassay.study.sections.privacy import Privacy
from fedassay.study.sections.training import Training
from fedassay.study.sections.valuation import Valuation

DEFAULT_CLIENTS = 10


class Settings(Section):
    data: Data
    clients: Clients = Clients()
    server: Server = Server()
    topology: Topology = Topology()
    model: Model = Model()
    training: Training = Training()
    algorithm: AlgorithmSection = AlgorithmSection()
    privacy: Privacy | None = None
    attack: AttackSection | None = None
    free_riders: FreeRiders | None = None
    defence: DefenceSection = DefenceSection()
    incentives: Incentives | None = None
    valuation: Valuation | None = None
    inference: Inferences | None = None
    baselines: list[Annotated[str, one_of(*declared(Baseline))]] = []
    """Also train each site `alone`, or on the `pooled` rows; let each train the final model
    further, as `personalised`; or fit scikit-learn's `logistic` regression or gradient `boosting`
    to the pooled rows."""

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        for conflict in self._conflicts():
            raise conflict
        if count := self.known_client_count():
            self.check_client_count(count)
        if self.attack and self.attack.sites and (names := self.known_client_names()):
            self.check_client_names(names)
        return self

    @property
    def is_secret(self) -> bool:
        """Whether this is a private run on the user's own data."""
        return bool(self.privacy and not self.data.is_public)

    def with_data(self, **changes: object) -> Self:
        return self.model_copy(update={"data": self.data.model_copy(update=changes)})

    def plugins(self) -> dict[str, str]:
        """The user's functions that these settings name, by key."""
        names = {"data.source": self.data.source, "model.name": self.model.name}
        names |= {"defence.name": self.defence.name, "algorithm.name": self.algorithm.name}
        names |= {"training.loss": self.training.loss} if self.training.loss else {}
        names |= {"attack.name": self.attack.name} if self.attack else {}
        return {key: name for key, name in names.items() if is_plugin(name)}

    def is_by_site(self, has_sites: bool) -> bool:
        """Whether the clients are the data's sites. Otherwise the records are dealt."""
        return has_sites and self.clients.partition in (None, "site")

    def client_names(self, sites: list[str]) -> list[str]:
        """`sites` are those that the data have, if any."""
        if self.is_by_site(bool(sites)):
            return sites
        count = self.clients.count or len(self._listed_clients) or DEFAULT_CLIENTS
        return [str(client) for client in range(count)]

    def known_client_names(self) -> list[str] | None:
        """The clients' names, where the study alone tells them."""
        if isinstance(self._listed_clients, dict):
            return sorted(self._listed_clients, key=lambda name: natural_order(fold(name)))
        return None if self.is_by_site(not self._lacks_sites) else self.client_names([])

    def known_client_count(self) -> int | None:
        """The number of clients, unless only the data can tell."""
        is_by_site = self.is_by_site(not self._lacks_sites)
        return self.clients.count if is_by_site else len(self.client_names([]))

    @property
    def compares_sites(self) -> bool:
        """Whether each site is scored: where there are baselines, or the sites are real."""
        return bool(self.baselines) or self.is_by_site(not self._lacks_sites)

    @property
    def tolerated(self) -> int:
        """f, for a defence that must be told how many attackers to expect."""
        if self.defence.tolerate is not None:
            return self.defence.tolerate
        return self.attack.count if self.attack else 0

    def check_client_count(self, count: int) -> None:
        for conflict in self._count_conflicts(count):
            raise conflict

    def check_client_names(self, names: list[str]) -> None:
        riders = self.free_riders.clients if self.free_riders else 0
        for number in self.attack.named(names) if self.attack else ():
            if number >= len(names) - riders:
                raise Conflict(
                    "attack.sites",
                    f"'{names[number]}' is among the last {riders}, who ride free. Name another.",
                )

    @property
    def watches_riders(self) -> bool:
        """Whether a server looks for clients who send no real update."""
        riders, has_server = self.free_riders, self.topology.mixing != "gossip"
        return bool(riders and riders.are_idle and has_server)

    @property
    def inferences(self) -> dict[str, Inference]:
        """The inference attacks, by key."""
        return {attack.key: attack for attack in self.inference or ()}

    @property
    def hides_updates(self) -> bool:
        """Whether nobody who is not trusted sees a single client's update."""
        return bool(self.privacy and self.privacy.observer != "client")

    @property
    def sections(self) -> list[tuple[str, Section]]:
        """Those in use, each with its key."""
        single = [(key, section) for key, section in self if isinstance(section, Section)]
        return [*single, *(("inference", attack) for attack in self.inference or ())]

    @property
    def methods(self) -> list[tuple[str, MethodSection]]:
        """The sections that choose a method."""
        return [(key, own) for key, own in self.sections if isinstance(own, MethodSection)]

    def resolved(self) -> dict[str, Any]:
        """One inference attack stands alone, and several in a list."""
        resolved = super().resolved()
        if attacks := [attack.resolved() for attack in resolved.pop("inference", ())]:
            resolved["inference"] = attacks if attacks[1:] else attacks[0]
        return resolved

    @property
    def _listed_clients(self) -> Collection[Any]:
        mechanism = self.incentives
        return (mechanism and mechanism.method.clients(mechanism.own)) or ()

    @property
    def are_sizes_demanded(self) -> bool:
        """Whether an incentive mechanism sets each shard's size."""
        return bool(self.incentives and self.incentives.method.code)

    def absence_conflicts(self, key: str) -> Iterator[Conflict]:
        """For a section that trains without some of the clients."""
        if self.topology.mixing == "gossip":
            yield Conflict(
                key,
                "trains without some sites, which would cut a graph. Use topology.mixing: server.",
            )
        if self.privacy and self.privacy.observer != "client":
            yield Conflict(
                key,
                f"takes sites out of a sum whose noise privacy.observer: {self.privacy.observer} "
                "sets for all of them. Remove it, or use observer: client.",
            )

    @property
    def _lacks_sites(self) -> bool:
        return self.data.source in WITHOUT_SITES or self.data.is_table_without_sites

    def _conflicts(self) -> Iterator[Conflict]:
        if self.data.is_regression:
            yield from regression.conflicts(self)
        if self.clients.partition == "site" and self._lacks_sites:
            yield Conflict(
                "clients.partition",
                "these data have no sites. Use iid or dirichlet, or name a table's column in "
                "data.site.",
            )
        if self.defence.purify and self.data.is_regression:
            yield Conflict("defence.purify", "needs classes, and this is a regression. Remove it.")
        if self.topology.mixing == "gossip" and not self.defence.is_fedavg:
            yield Conflict(
                "defence.name",
                "a defence runs on a server, and gossip has none. Remove the defence, or use "
                "topology.mixing: server.",
            )
        if self.privacy and self.model.name in BATCH_NORM_MODELS:
            yield Conflict(
                "model.name",
                f"{self.model.name} has batch-norm layers, whose statistics no noise covers, so it "
                "cannot train with privacy. Use cnn, cnn_cifar or cnn_isic, or a model of your "
                "own with nn.GroupNorm.",
            )
        if self.model.frozen and self.data.augment:
            yield Conflict(
                "data.augment",
                "a frozen backbone's features are computed once, so images cannot be augmented. "
                "Remove data.augment or model.backbone.",
            )
        yield from self._graph_conflicts()
        if self.privacy and self.privacy.observer != "client":
            yield from self._hidden_update_conflicts(self.privacy.observer)
        yield from self._algorithm_conflicts()
        has_sizes = self.clients.size or self.clients.partition in ("coupled", "regional")
        if self.incentives and self.are_sizes_demanded and has_sizes:
            yield Conflict(
                "incentives",
                f"{self.incentives.method.label} sets each shard's size. Remove clients.size, and "
                "use clients.partition: iid, dirichlet or site.",
            )
        if self.privacy and self.training.class_weights != "equal":
            yield Conflict(
                "training.class_weights",
                "come from the clients' labels, and no noise covers them. Remove them or privacy.",
            )
        yield from self._own_data_conflicts()
        if not self.data.resolved().get("split"):
            yield from self.server_conflicts(bool(self.server.path))
        for _, section in self.methods:
            yield from section.method.conflicts(self, None)

    def server_conflicts(self, has_public_records: bool) -> Iterator[Conflict]:
        """Where a table has a split column, only the data tell whether any record is public."""
        if has_public_records:
            return
        users: dict[str, object] = {
            f"{key}.name": section.name
            for key, section in self.methods
            if "clean_set" in section.method.needs
        }
        users["defence.server_weight"] = self.defence.server_weight and "learning"
        users["defence.purify"] = self.defence.purify and "the filter"
        users["server.pretrain_epochs"] = self.server.pretrain_epochs and "pretraining"
        if self.is_secret:
            users = {"server.clean_samples": self.server.clean_samples, **users}
            users["model.components"] = self.model.frozen and self.model.components
            yield from (Conflict(key, NEEDS_PUBLIC_RECORDS) for key in users if users[key])
        elif not self.server.clean_samples:
            remedy = "Give it some, such as server: {clean_samples: 140}."
            for key, user in users.items():
                if user:
                    yield Conflict(key, f"{user} needs the server's own records. {remedy}")

    def _own_data_conflicts(self) -> Iterator[Conflict]:
        if self.server.path and self.data.is_public:
            yield Conflict(
                "server.path", "goes with your own data. Use server.clean_samples instead."
            )
        if (
            self.is_secret
            and self.privacy
            and self.privacy.level == "silo"
            and self.data.train_samples
        ):
            yield Conflict(
                "data.train_samples",
                "lets one silo's records decide which of another's are used, which a silo's ε "
                "does not cover. Remove it, or use privacy.level: record.",
            )

    def _graph_conflicts(self) -> Iterator[Conflict]:
        leverage = self.privacy.resolved().get("leverage") if self.privacy else None
        if leverage == "scaled_degree" and self.clients.partition != "coupled":
            yield Conflict(
                "privacy.leverage",
                "scaled_degree is scaled by clients.eta. Use clients.partition: coupled, or "
                "leverage: degree.",
            )
        regional = {
            "privacy.observer": self.privacy and self.privacy.observer == "region",
            "clients.partition": self.clients.partition == "regional",
        }
        for key, needs_regions in regional.items():
            if needs_regions and self.topology.name != "hierarchical":
                yield Conflict(
                    key, "needs regions. Add topology: {name: hierarchical, regions: [sizes]}."
                )

    def _hidden_update_conflicts(self, observer: str) -> Iterator[Conflict]:
        """A region's sum hides a silo only while all its members' noise is in it, and a trusted
        server's noise covers only the plain sum."""
        is_central = observer == "model"
        breaking = {
            "defence": self.defence.reads_updates,
            "topology.mixing": self.topology.mixing
            not in ("server", "" if is_central else "regions"),
            "training.clients_per_round": self.training.clients_per_round and not is_central,
            "free_riders": self.free_riders and self.free_riders.clients,
            "inference": any(attack.method.sees_updates for attack in self.inference or ()),
            "attack": self.attack and self.attack.method.forges,
        }
        whose = "the server's" if is_central else "a region's"
        for key, is_used in breaking.items():
            if is_used:
                yield Conflict(
                    key,
                    f"sees single updates or takes one out of {whose} sum, which privacy.observer: "
                    f"{observer} rules out. Remove it, or use observer: client.",
                )

    def _algorithm_conflicts(self) -> Iterator[Conflict]:
        needs, training = self.algorithm.method.needs, self.training
        if self.server.step and self.topology.mixing == "gossip":
            yield Conflict("server.optimizer", "runs on a server, and gossip has none. Remove one.")
        if "plain_sgd" in needs and (training.optimizer != "sgd" or training.momentum):
            yield Conflict(
                "algorithm.name",
                f"{self.algorithm.name} reads the mean gradient off an update, which holds only "
                "for plain SGD. Use optimizer: sgd without momentum; the server may have any.",
            )
        if "sent_state" in needs:
            yield from self.sent_state_conflicts()

    def sent_state_conflicts(self) -> Iterator[Conflict]:
        """For a client rule that sends state beside its update, which the server averages."""
        observer = self.privacy.observer if self.privacy else "client"
        reasons = {
            "defence": not self.defence.is_fedavg and "an attacker's would pass any defence",
            "topology.mixing": self.topology.mixing == "gossip" and "gossip has no server for it",
            "privacy.observer": observer != "client"
            and f"the noise under {observer} does not cover it",
            "attack": self.attack and self.attack.method.forges and "a forged update has none",
            "free_riders": self.free_riders
            and self.free_riders.are_idle
            and "an idle rider has none",
        }
        for key, reason in reasons.items():
            if reason:
                yield Conflict(
                    key,
                    f"{self.algorithm.name} sends state beside each update, and {reason}. Remove "
                    "this, or use algorithm: fedprox.",
                )

    def _count_conflicts(self, count: int) -> Iterator[Conflict]:
        riders = self.free_riders.clients if self.free_riders else 0
        limits = {
            "free_riders.clients": (riders, count),
            "attack.clients": ((self.attack and self.attack.clients) or 0, count - riders),
            "training.clients_per_round": (self.training.clients_per_round or 0, count),
        }
        topology = self.topology
        if topology.name == "barabasi_albert":
            limits["topology.m"] = (topology.m or 0, count - 1)
        if topology.name == "regular":
            limits["topology.k"] = (topology.k or 0, count - 1)
        for key, (value, most) in limits.items():
            if value > most:
                among = f"{count} clients" + (f", {riders} of them free riders" if riders else "")
                yield Conflict(key, f"{value} is too many for {among}. Use at most {most}.")
        if topology.name == "regular" and (topology.k or 0) * count % 2:
            yield Conflict(
                "topology.k", f"no graph on {count} clients has an odd k. Use an even one."
            )
        if topology.name == "hierarchical" and sum(topology.regions or []) != count:
            yield Conflict(
                "topology.regions",
                f"these sizes add up to {sum(topology.regions or [])}, but there are {count} "
                "clients. Make the two agree.",
            )
        multipliers = self.privacy.noise_multiplier if self.privacy else None
        if isinstance(multipliers, list) and len(multipliers) != count:
            yield Conflict(
                "privacy.noise_multiplier",
                f"lists {len(multipliers)} values for {count} clients. Give one each, or a number.",
            )
        present = self.training.clients_per_round or count
        most = (
            self.defence.method.most_f(present) if "f" in self.defence.method.needs else present - 3
        )
        if self.defence.counts_attackers and self.tolerated > max(0, most):
            yield Conflict(
                "defence.tolerate",
                f"among {present} clients a round, {self.defence.name} is not defined for "
                f"{self.tolerated} attackers. Set it to {max(0, most)} or fewer.",
            )
        for _, section in self.methods:
            yield from section.method.conflicts(self, count)


_validated: dict[str, Settings] = {}


def settings_of(document: dict[str, Any]) -> Settings:
    """Validated once, since all seeds of an arm and many shadows have the same document."""
    if (text := repr(document)) not in _validated:
        _validated[text] = Settings.model_validate(copy.deepcopy(document))
    return _validated[text]
