"""One running broker: its catalogue of users and namespaces, and the way in for every client."""

from __future__ import annotations

import logging
import secrets
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Final

import msgspec
from msgspec.structs import replace

from broker.access import ClientQuotas, Logins, ScramCredentials, User, UserQuotas, Users, audit
from broker.arguments import CLASSIC, QUORUM, STREAM
from broker.errors import BrokerError, Conflict, Denied, Invalid, Unavailable, missing
from broker.memory import MemoryBudget, allowed_bytes, resident_bytes
from broker.messages import KAFKA, check_name
from broker.node.admission import Admission
from broker.node.client import Client
from broker.node.cluster import FREE, Cluster, NotOwner
from broker.node.eviction import Eviction
from broker.node.hosting import NO_DATABASE, Hosting
from broker.node.namespace import Namespace
from broker.settings import MINUTE, MOST_PARTITION_SHARDS, CoreSettings
from broker.shard import Cache, Journal, Limits, Pager, check_format, keys, partition_shard_name
from broker.store import CATALOGUE, Member, Registry, Store, StoreError
from broker.time import CALENDAR, Clock, Gap, Timer

if TYPE_CHECKING:
    from broker.node.spreading import Spreading
    from broker.spread import Link

log = logging.getLogger("triwire.node")

DEFAULT_NAMESPACE: Final = "/"
NAMESPACE_KIND: Final = "namespace"
CLUSTER_KEY: Final = keys.key("cluster")
# How often memory, the disk and storage quotas are looked at, and a failed shard is tried again.
WATCH_MS: Final = 250
# With little disk left it is looked at sooner, before publishers this fast could use it up.
FASTEST_BYTES_PER_MS: Final = 1024 * 1024
CLOSEST_WATCH_MS: Final = 10
RECENT_MS: Final = 5 * MINUTE
FOR_EVER: Final = 1 << 60
ID_STEP: Final = 100  # in a cluster, a connection's id ends in two digits of its node's
LEASE_TICK_MS: Final = 12  # the clock of leases moves in steps, so one may end this much early


class StoredNamespace(msgspec.Struct, frozen=True):
    name: str
    shard: str
    limits: Limits
    default_queue_type: str = CLASSIC
    description: str = ""
    tags: tuple[str, ...] = ()
    shard_count: int = 0  # of its partition shards: the most that was ever asked for

    def partition_shard_names(self) -> list[str]:
        return [partition_shard_name(self.shard, each) for each in range(self.shard_count)]


class Node:
    def __init__(
        self,
        settings: CoreSettings,
        clock: Clock,
        store: Store,
        registry: Registry | None = None,
        resident_bytes: Callable[[], int] = resident_bytes,
    ) -> None:
        """Loads everything, or its share of a cluster, blocking. Raises `StoreError`."""
        self.cluster = None if registry is None else Cluster(registry, clock)
        self.id = 1 if registry is None else registry.id
        self.serving_until = FOR_EVER  # past this time, call `review` before serving anything
        self.on_serve: Callable[[Namespace], None] | None = None
        self.settings = settings
        self.clock = clock
        self.store = store
        limit = settings.max_memory_bytes or allowed_bytes() // 2
        self.memory = MemoryBudget(limit, settings.cache_bytes, clock)
        self.cache = Cache(self.memory.cache_bytes)
        self.pager = Pager(self.memory, clock)
        self.resident_bytes = resident_bytes
        self.started_at = clock.now()
        self.sockets = 0  # those that were admitted
        self.admission = Admission(self)
        self.disk_low = False
        self.closing = False
        self.known: dict[str, StoredNamespace] = {}
        self.namespaces: dict[str, Namespace] = {}  # those that are being served
        self.spreading: Spreading | None = None  # once some namespace has partition shards
        self.link: Link | None = None  # to the other nodes, once this one has joined them
        self._hosting = Hosting(self)
        self._connections = 0
        self._gaps: list[Gap] = []  # those that retention has been told of
        self.rights_watchers: dict[Callable[[], None], None] = {}  # requests that wait
        self._timer = Timer(clock, self.review)
        self.eviction = Eviction(self)
        self.users = Users(self)
        self.logins = Logins(self.users, settings, clock, self.admission.log_refusal)
        self.scram_credentials = ScramCredentials(self, self.users)
        self.client_quotas = ClientQuotas(self, self.users)
        self.user_quotas = UserQuotas(self.client_quotas, clock)
        self._load_catalogue()
        for each in list(self.known.values()):
            self.keep_partition_shards(each.name, self._shards_asked(each.limits))
        if registry is None:
            self._hosting.reconcile()
        else:
            registry.watch(self.review)
        self.review()

    @property
    def ready(self) -> bool:
        if self.catalogue.closed or self.closing:
            return False
        if self.cluster is not None:
            return self.cluster.leased and self._hosting.ready
        return len(self.namespaces) == len(self.known)

    def visible(self, user: User) -> list[str]:
        """The names of the namespaces that a user may know of."""
        return sorted(self.known) if user.admin else user.entered

    def enter(
        self, user: User, name: str | None, outpost: bool = False, **origin: str
    ) -> Namespace:
        """The namespace named, or the user's own, if the user may be in it. Or its `outpost`.

        `origin` is the client's `protocol` and `host`, for the audit log.
        """
        name = user.namespace if name is None else name
        if not user.may_enter(name):
            text = f"user {user.name!r} may not enter namespace {name!r}"
            raise user.denied(text, "enter", NAMESPACE_KIND, name, **origin)
        if name not in self.known:
            raise missing(NAMESPACE_KIND, name)
        if self.clock.now() >= self.serving_until:
            self.review()
        if name in self.namespaces and not self.closing:
            return self.namespaces[name]
        if self.cluster is not None and not self.cluster.leased:
            raise Unavailable(NO_DATABASE, NAMESPACE_KIND, name)
        if outpost and (found := self._outpost(name)):
            return found
        owner = self.owner(name)
        if owner is not None and owner.id != self.id and owner.info.link:
            raise NotOwner(name, owner)
        raise Unavailable(self._hosting.why_not_served(name), NAMESPACE_KIND, name)

    def shards(self) -> list[str]:
        known = self.known.values()
        return [name for each in known for name in (each.shard, *each.partition_shard_names())]

    def spread(self) -> Spreading:
        """This node's part in spread namespaces, which is not loaded until there is one."""
        if self.spreading is None:
            from broker.node.spreading import Spreading

            self.spreading = Spreading(self)
        return self.spreading

    def occupied(self) -> list[Namespace]:
        """Wherever a client may be: the namespaces that are served here, and the outposts."""
        outposts = () if self.spreading is None else self.spreading.outposts.values()
        return [*self.namespaces.values(), *outposts]

    def owner(self, name: str) -> Member | None:
        """In a cluster, the node that serves a namespace."""
        if self.cluster is None or name not in self.known:
            return None
        return self.cluster.owner(self.known[name].shard)

    def place_of(self, shard: str) -> tuple[str | None, int]:
        """In a cluster, the name of the node that has a shard, if any, and the shard's epoch."""
        if self.cluster is None:
            return None, 0
        owner = self.cluster.owner(shard)
        return None if owner is None else owner.name, self.cluster.view.shards.get(
            shard, FREE
        ).epoch

    def connect(
        self,
        protocol: str,
        peer: tuple[str, int],
        name: str,
        user: User,
        namespace_name: str | None,
        drop: Callable[[BrokerError], None],
        forwarded: bool = False,
    ) -> Client:
        origin = {"protocol": protocol, "host": peer[0]}
        namespace = self.enter(user, namespace_name, protocol == KAFKA, **origin)
        if not self.user_exists(user):
            raise user.denied("the login is no longer valid", "enter", "broker", **origin)
        if not forwarded:
            namespace.shard.quotas.check("max_connections", namespace.connections())
        # Ids follow the clock, so that neither a restart nor another node uses one again.
        step = 1 if self.cluster is None else ID_STEP
        self._connections = max(self._connections + step, self.clock.now() * 1000 + self.id % step)
        client = Client(namespace, protocol, user)
        client.id, client.name, client.peer, client.drop = self._connections, name, peer, drop
        client.forwarded = forwarded
        self.user_quotas.admit(client)
        namespace.clients[client.id] = client
        if forwarded:
            namespace.forwarded.add(client.id)
        return client

    def user_exists(self, user: User) -> bool:
        """Whether a user who once logged in still exists."""
        if user is self.users.anonymous:
            return self.users.open or self.settings.accept_any_login
        return user.external or self.users.by_name.get(user.name) is user

    def require_admin(self, user: User) -> None:
        if not user.admin:
            raise user.denied(f"user {user.name!r} is not an admin", "administer", "broker")
        self.require_catalogue()

    def require_catalogue(self) -> None:
        if self.catalogue.closed:
            raise Unavailable("users and namespaces cannot be changed while the store is failing")

    def has_keyed_topic(self, namespace: str, name: str) -> bool:
        served = self.namespaces.get(namespace) or self._outpost(namespace)
        topic = None if served is None else served.topics.get(name)
        return topic is not None and topic.keyed

    def rights_changed(self) -> None:
        """Bring live connections into line with the users as they now are."""
        self.users.changed()
        for watcher in self.rights_watchers:
            self.clock.soon(watcher)
        for namespace in self.occupied():
            namespace.router.changed()
            namespace.policies.rights_changed()
            for client in list(namespace.clients.values()):
                user = client.user
                if self.user_exists(user) and user.may_enter(namespace.name):
                    self.user_quotas.apply(client)
                    for consumer in list(client.consumers):
                        consumer.recheck()
                elif client.drop is not None:
                    client.drop(Denied("the login is no longer valid"))

    def put_namespace(self, by: User, name: str, limits: Limits, **details: Any) -> None:
        """Make a namespace, or change it. Follow it with `after_catalogue`.

        `details` are the other fields of `StoredNamespace` that are to change.
        """
        self.require_admin(by)
        limits.check()
        if (kind := details.get("default_queue_type", CLASSIC)) not in (CLASSIC, QUORUM, STREAM):
            text = f"default_queue_type is {kind!r:.100}; it must be classic, quorum or stream"
            raise Invalid(text, "setting", "default_queue_type")
        self._check_partition_shards(name, limits.partition_shards)
        self._record(check_name(NAMESPACE_KIND, name), limits, **details)
        audit("namespace set", name=name, by=by.name)
        self.review()

    def keep_partition_shards(self, name: str, count: int) -> None:
        """Give a namespace at least so many partition shards."""
        if name in self.known and count > self.known[name].shard_count:
            self.known[name] = replace(self.known[name], shard_count=count)
            self.catalogue.put(keys.key(NAMESPACE_KIND, name), keys.pack(self.known[name]))

    def delete_namespace(self, by: User, name: str) -> None:
        """Delete a namespace and all that is in it. Follow it with `after_catalogue`."""
        self.require_admin(by)
        namespace = self.enter(by, name)
        # A user who has only RabbitMQ's permissions there loses them, as on RabbitMQ.
        accounts = self.users.accounts.values()
        homed = [each for each in accounts if each.definition.namespace == name]
        homed = [each for each in homed if not each.definition.only_narrows]
        users = [each.name for each in homed if each.definition.permissions is None]
        if name == DEFAULT_NAMESPACE:
            raise Conflict("the default namespace cannot be deleted", NAMESPACE_KIND, name)
        if users:
            text = f"namespace {name!r} is home to user {min(users)!r}"
            raise Conflict(text, NAMESPACE_KIND, name)
        partition_shards = self.known.pop(name).partition_shard_names()
        self.catalogue.delete(keys.key(NAMESPACE_KIND, name))
        audit("namespace deleted", name=name, by=by.name)
        self._hosting.delete(namespace, partition_shards)
        self.users.forget_namespace(name)

    def after_catalogue(self, done: Callable[[BrokerError | None], None]) -> None:
        """Call `done` once the changes to users and namespaces are durable, or have failed."""

        def ended(error: BrokerError | None) -> None:
            if error or self.cluster is None or self.closing or self.cluster.info.link is None:
                done(error)
            else:
                self.cluster.when_spread(self.shards(), done)

        self.catalogue.when_ended(ended)

    def review(self) -> None:
        """Serve what this node should and nothing else, and refuse where storage is full."""
        if self.closing:
            return
        self._timer.at(self.clock.now() + WATCH_MS)
        try:
            self._catch_up()
        except StoreError as error:
            log.error("cannot load yet: %s", error)
            self._timer.at(self.clock.now() + 4 * WATCH_MS)
        usage = self.store.usage()
        self.memory.review(self.resident_bytes(), usage.used if usage.in_memory else 0)
        low = not self.eviction.copes(usage) and usage.low
        if low != self.disk_low:
            state = "is low" if low else "has room again"
            log.warning("the disk %s (min_free_disk, max_disk)", state)
        self.disk_low = low
        filled_in_ms = usage.free // FASTEST_BYTES_PER_MS
        # Not while a reload is failing, which would be tried as often.
        if not low and filled_in_ms < WATCH_MS and self.ready:
            self._timer.by(self.clock.now() + max(CLOSEST_WATCH_MS, filled_in_ms))
        for namespace in list(self.namespaces.values()):
            if namespace.name in self.known:
                namespace.shard.quotas.limits = self.known[namespace.name].limits
                namespace.queues.default_type = self.known[namespace.name].default_queue_type
            namespace.set_refusal(self._refusal(namespace))
        self._review_ages()

    def failed(self, namespace: Namespace, error: StoreError) -> None:
        """Stop a namespace after a failed commit or read."""
        self._hosting.failed(namespace, error)
        if self.closing:
            self._closed(namespace.name)

    def note_failure(self, namespace: str, why: str) -> None:
        """The store has failed one of a namespace's partition shards."""
        self._hosting.failures[namespace] = self.clock.now(), why

    def recent_failures(self) -> dict[str, str]:
        """The namespaces whose store has failed of late, each with the cause."""
        since = self.clock.now() - RECENT_MS
        return {name: why for name, (at, why) in self._hosting.failures.items() if at > since}

    def close(self, done: Callable[[], None]) -> None:
        """Stop cleanly. Once `done` has been called, the store can be closed."""
        self.closing = True
        self._timer.cancel()
        if self.cluster is not None:
            self.cluster.show(draining=True)
        self._done = done
        self._unclosed = {None, *self.namespaces}
        for namespace in list(self.namespaces.values()):
            why = Unavailable("the broker is shutting down")
            namespace.close(why, partial(self._closed, namespace.name))
        last = partial(self.after_catalogue, lambda _: self._closed(None))
        if self.spreading is None:
            last()
        else:
            self.spreading.close(last)

    def _outpost(self, name: str) -> Namespace | None:
        if self.spreading is None or name not in self.known:
            return None
        return self.spreading.outposts.get(self.known[name].shard)

    def _review_ages(self) -> None:
        before, self._gaps = self._gaps, CALENDAR.gaps(self.clock.now())
        if self._gaps and self._gaps != before:
            for namespace in self.namespaces.values():
                namespace.topics.log_cleaner.catch_up()
            for shard in () if self.spreading is None else self.spreading.shards():
                shard.topics.log_cleaner.catch_up()

    def _closed(self, name: str | None) -> None:
        if name in self._unclosed:
            self._unclosed.remove(name)
            if not self._unclosed:
                self.catalogue.close()
                self._done()

    def _load_catalogue(self) -> None:
        self.catalogue = Journal(self.store.open(CATALOGUE), self.clock, self._catalogue_failed)
        check_format(self.catalogue, "the catalogue")
        cluster_id = self.catalogue.get(CLUSTER_KEY)
        if cluster_id is None:
            cluster_id = secrets.token_urlsafe(16).encode()
            self.catalogue.put(CLUSTER_KEY, cluster_id)
        self.cluster_id = cluster_id.decode()
        self._read_catalogue()

    def _read_catalogue(self) -> None:
        records = self.catalogue.load(keys.under(NAMESPACE_KIND))
        stored = [keys.unpack(value, StoredNamespace) for _, value in records]
        self.known = {each.name: each for each in stored}
        if DEFAULT_NAMESPACE not in self.known:
            self._record(DEFAULT_NAMESPACE, Limits())
        self._hosting.load()
        self.users.load()
        self.client_quotas.load()

    def _catalogue_failed(self, error: StoreError) -> None:
        log.error("the catalogue will be reloaded: %s", error)

    def _record(self, name: str, limits: Limits, **details: Any) -> None:
        # A fresh shard each time, so that a namespace made again starts empty whatever happened.
        shard = "default" if name == DEFAULT_NAMESPACE else f"namespace-{secrets.token_hex(8)}"
        before = self.known.get(name) or StoredNamespace(name, shard, limits)
        self.known[name] = replace(before, limits=limits, **details)
        self.catalogue.put(keys.key(NAMESPACE_KIND, name), keys.pack(self.known[name]))
        self.keep_partition_shards(name, self._shards_asked(limits))

    def _shards_asked(self, limits: Limits) -> int:
        asked = limits.partition_shards
        return self.settings.partition_shards if asked is None else asked

    def _check_partition_shards(self, name: str, count: int | None) -> None:
        least = self.known[name].shard_count if name in self.known else 0
        if count is not None and not least <= count <= MOST_PARTITION_SHARDS:
            rule = f"from {least} to {MOST_PARTITION_SHARDS}, as the number can only rise"
            text = f"partition_shards is {count}; it must be {rule}"
            raise Invalid(text, "setting", "partition_shards")

    def _catch_up(self) -> None:
        cluster = self.cluster
        if cluster is not None:
            cluster.view = cluster.registry.view
            self.serving_until = self.clock.now() + cluster.view.lease_left_ms() - LEASE_TICK_MS
            self._hosting.abandon_lost(cluster)
            if not cluster.leased:
                return
        if self.catalogue.closed:
            try:
                self._load_catalogue()
            except StoreError:
                self.catalogue.close()  # memory may still hold the change that failed
                raise
            self.rights_changed()
        # Other nodes write to the catalogue too. It is read while nothing of ours is on its way.
        if cluster is not None and self.catalogue.idle:
            version = cluster.view.catalogue_version
            if version != cluster.info.catalogue_version:
                self._read_catalogue()
                self.rights_changed()
                cluster.show(catalogue_version=version)
        self._hosting.reconcile()

    def _refusal(self, namespace: Namespace) -> str:
        quota = namespace.shard.quotas.limits.max_storage_bytes
        if quota is not None and namespace.stored_bytes() >= quota:
            return (
                f"namespace {namespace.name!r} has reached its quota max_storage_bytes of {quota}"
            )
        return "the broker's disk is low" if self.disk_low else ""
