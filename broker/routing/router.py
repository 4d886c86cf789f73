"""Routing: checks a publisher's rights, and finds and caches a message's destinations."""

from collections.abc import Callable
from typing import Final

from msgspec.structs import replace

from broker import messages
from broker.access import SUBJECT, Caller, Permissions, Right
from broker.errors import BrokerError, LimitReached, missing
from broker.messages import AMQP, MESH, PLAIN, SYSTEM, USUAL, Address, Envelope, dots_to_slashes
from broker.routing.binding import Binding
from broker.routing.destination import EXCHANGE, QUEUE, TOPIC, Destination, Target
from broker.routing.exchange import Exchange
from broker.routing.mesh import Mesh
from broker.routing.search import Search
from broker.routing.tracer import Tracer
from broker.shard import Shard

# The cache starts afresh at either limit, which costs less than keeping it in order of use.
CACHED_KEYS: Final = 16_384
CACHED_WEIGHT: Final = 1_000_000  # targets, and characters of keys
# A message with this many destinations is a wide fan-out, whose copies are worth batching.
WIDE: Final = 16


class Route:
    """Where one client's messages with one key go. It is renewed when it is out of date."""

    def __init__(self, client: Caller, address: Address, sender: Destination | None) -> None:
        self.client = client
        self.address = address  # for the envelopes that go this way
        self.sender = sender
        self.version = -1
        self.targets: list[Target] | None = None  # None where they vary by message


class Router:
    def __init__(self, shard: Shard, owner: Callable[[str | None], Permissions]) -> None:
        self.shard = shard
        self.owner = owner  # gives the rights that a stored `Caller.key` stands for
        self.mesh = Mesh(shard.settings, owner)
        self.exchanges: dict[str, Exchange] = {}
        # What the default exchange reaches by name. The queues' registry sets these.
        self.find_queue: Callable[[str], Destination | None] = lambda _: None
        self.find_stream: Callable[[str], Destination | None] = lambda _: None
        # Whether a topic publishes its records on a subject. The topics' registry sets this.
        self.carries_records: Callable[[str], bool] = lambda _: False
        self.tracer: Tracer | None = None  # while somebody watches
        self.version = 0
        self._cache: dict[tuple[str, str, str], list[Target]] = {}
        self._weight = 0

    def changed(self) -> None:
        """A binding, a destination or a permission is not what it was."""
        self.version += 1
        self._cache.clear()
        self._weight = 0

    def exchange(self, name: str) -> Exchange:
        exchange = self.exchanges.get(name)
        if exchange is None:
            raise missing(EXCHANGE, name)
        return exchange

    def route(
        self, client: Caller, exchange: str, key: str, sender: Destination | None = None
    ) -> Route:
        """Raises `NotFound`, `Denied` or `Invalid`. `sender` is the publisher's own queue."""
        route = Route(client, Address(exchange, key), sender)
        try:
            self._renew(route)
        except BrokerError as error:
            self.refused(client, route.address, error)
            raise
        return route

    def refused(self, client: Caller, address: Address, error: BrokerError) -> None:
        """Tell any trace of a message that was refused before it had an envelope."""
        if self.tracer is not None:
            self.tracer.failed(client, address, error)

    def publish(self, route: Route, envelope: Envelope) -> int:
        """Returns the `ROUTED`, `STORED` and `REFUSED` bits. May raise as `route` does."""
        targets = self.targets(route, envelope)
        route.client.count_publish(1, envelope.size)
        if len(targets) >= WIDE:
            self.shard.journal.copies += len(targets)
            self.shard.journal.make_room(0, len(targets))
        outcome = 0
        for target, options in targets:
            outcome |= target.offer(envelope, options, False)
        if not outcome:
            self.shard.unrouted += 1
        return outcome

    def targets(self, route: Route, envelope: Envelope) -> list[Target]:
        """Where a message would go if it were published now. May raise as `route` does."""
        if route.version != self.version:
            self._renew(route)
        targets = route.targets
        props = envelope.props
        if targets is None or (props is not USUAL and (props.copies or props.blind_copies)):
            return self._search_all(route, envelope)
        return targets

    def copy(self, envelope: Envelope, targets: list[Target]) -> None:
        """Give destinations a message that the broker itself passes on, whatever their limits."""
        journal = self.shard.journal
        paced = journal.paced
        if len(targets) >= WIDE:
            journal.make_room(0, len(targets))
        for target, options in targets:
            target.offer(envelope, options, True)
        self.shard.throttle.spend(len(targets), envelope.size, paced)

    def targets_of(self, envelope: Envelope, owner: str) -> list[Target]:
        """Where a dead letter goes, as far as the rights of whoever named its exchange allow."""
        address, user = envelope.address, self.owner(owner)
        exchange = self.exchanges.get(address.exchange)
        if exchange is None:
            return []
        search = Search(self, user, AMQP, None, envelope)
        keys = [k for k in _keys(envelope) if self.may_write(user, exchange.name, k)]
        search.start(exchange, tuple(keys))
        return search.targets()

    def forward(self, exchange: Exchange, item: messages.Item) -> None:
        """Route a message that an exchange has held back, under its publisher's rights."""
        if self.tracer is not None:
            self.tracer.released(exchange, item.envelope)
        user = self.owner(item.options.publisher)
        search = Search(self, user, AMQP, None, item.envelope)
        keys = (item.address().key, *_keys(item.envelope)[1:])
        search.start(exchange, keys, replace(item.options, publisher=None))
        if not search.found:
            self.shard.unrouted += 1
            if self.tracer is not None:
                self.tracer.unrouted(None, item.envelope, "no_route")
        self.copy(item.envelope, search.targets())

    def listeners(self, envelope: Envelope, protocol: str = messages.KAFKA) -> list[Target]:
        """Where a message goes that the broker itself puts on the mesh, as a topic's record."""
        user, subject = self.owner(""), envelope.address.subject
        targets = self._targets(user, protocol, MESH, subject, None)
        if targets is None:
            search = Search(self, user, protocol, None, envelope)
            search.start(self.exchange(MESH), (subject,))
            targets = search.targets()
        return targets

    def fixed_listeners(self, subject: str) -> list[Target] | None:
        """What `listeners` gives for every record until `version` changes; None if it varies."""
        return self._targets(self.owner(""), messages.KAFKA, MESH, subject, None)

    def explain(self, client: Caller, subject: str, protocol: str) -> list[Binding]:
        """Every binding that the client's message on a subject would follow, seen by it or not."""
        messages.check_depth(subject, self.shard.settings.max_subject_levels)
        search = Search(self, client.permissions, protocol, None, None)
        search.start(self.exchange(MESH), (subject,))
        return search.followed

    def subscribe(
        self,
        target: Destination,
        pattern: messages.Pattern,
        owner: str,
        protocol: str,
        options: messages.SubscriptionOptions = PLAIN,
        no_local: bool = False,
    ) -> Binding:
        """Add a subscription that the caller stores. A new one passes `check_subscriber` first."""
        binding = Binding(target, pattern, owner, protocol)
        binding.options, binding.no_local = options, no_local
        self.mesh.trie.add(pattern.levels, binding)
        target.bindings[binding] = None
        self.changed()
        return binding

    def unsubscribe(self, binding: Binding) -> None:
        if binding in binding.target.bindings:
            del binding.target.bindings[binding]
            self.mesh.trie.remove(binding.pattern.levels, binding)
            self.changed()

    def check_subscriber(self, client: Caller, pattern: messages.Pattern) -> None:
        """Refuse a pattern that is too deep, or lies wholly outside what the user may read."""
        messages.check_depth(pattern.text, self.shard.settings.max_subject_levels)
        if not pattern.excludes and not client.permissions.may_subscribe(pattern):
            text = f"user {client.user.name!r} may read nothing that {pattern.text!r} matches"
            raise client.denied(text, SUBJECT, pattern.text, Right.READ)

    def check_room(self, subscriptions: int) -> None:
        """Refuse to give one destination so many."""
        limit = self.shard.settings.max_subscriptions
        if subscriptions > limit:
            text = f"{subscriptions} subscriptions are over {limit} (max_subscriptions)"
            raise LimitReached(text)

    def may_receive(self, user: Permissions, subject: str) -> bool:
        """Whether a user may have a message on this subject, which could be a topic's record."""
        if user.may(Right.READ_RECORDS, SUBJECT, subject):
            return True
        return user.may(Right.READ, SUBJECT, subject) and not self.carries_records(subject)

    def may_write(self, user: Permissions, exchange: str, key: str) -> bool:
        right, kind, name = self._needed(exchange, key)
        return user.may(right, kind, name) and self.may_use_key(user, Right.WRITE, exchange, key)

    def check_writer(self, client: Caller, exchange: str, key: str) -> None:
        right, kind, name = self._needed(exchange, key)
        if kind == SUBJECT:
            messages.check_depth(name, self.shard.settings.max_subject_levels)
            if messages.is_system(name) and not messages.is_bridge_state(name):
                raise client.denied(f"only the broker publishes under {SYSTEM}", kind, name, right)
        client.require(right, kind, name)
        self.check_key(client, Right.WRITE, exchange, key)

    def may_use_key(self, user: Permissions, right: Right, exchange: str, key: str) -> bool:
        """Apply RabbitMQ's topic permissions. Those of the mesh are part of a subject's rights."""
        if user.may_use_key(right, exchange, key) or exchange in (MESH, messages.DOTTED_MESH):
            return True
        return exchange not in self.exchanges or self.exchanges[exchange].definition.type != "topic"

    def check_key(self, client: Caller, right: Right, exchange: str, key: str) -> None:
        if not self.may_use_key(client.permissions, right, exchange, key):
            text = f"the topic permissions of user {client.user.name!r} refuse the key {key!r}"
            raise client.denied(f"{text} on exchange {exchange!r}", EXCHANGE, exchange, right)

    def _needed(self, exchange: str, key: str) -> tuple[Right, str, str]:
        """The right that a publisher needs, and the kind and name of what it needs it to."""
        if exchange == MESH:
            return Right.WRITE, SUBJECT, key
        if exchange == messages.DOTTED_MESH:
            return Right.WRITE, SUBJECT, dots_to_slashes(key)
        if exchange:
            return Right.WRITE, EXCHANGE, exchange
        return Right.SEND, QUEUE if self.find_stream(key) is None else TOPIC, key

    def _renew(self, route: Route) -> None:
        client, address = route.client, route.address
        self.check_writer(client, address.exchange, address.key)
        if self.exchange(address.exchange).definition.internal:
            text = f"cannot publish to internal exchange {address.exchange!r}"
            raise client.denied(text, EXCHANGE, address.exchange, Right.WRITE)
        route.targets = self._targets(
            client.permissions, client.protocol, address.exchange, address.key, route.sender
        )
        route.version = self.version

    def _targets(
        self, user: Permissions, protocol: str, name: str, key: str, sender: Destination | None
    ) -> list[Target] | None:
        targets = None if user.restricted else self._cache.get((name, key, protocol))
        if targets is not None:
            return targets
        exchange = self.exchange(name)
        search = Search(self, user, protocol, sender, None)
        search.start(exchange, (key,))
        if search.varies:
            return None
        targets = search.targets()
        if not search.personal:
            if len(self._cache) >= CACHED_KEYS or self._weight > CACHED_WEIGHT:
                self._cache.clear()
                self._weight = 0
            self._cache[name, key, protocol] = targets
            self._weight += len(targets) + len(key)
        return targets

    def _search_all(self, route: Route, envelope: Envelope) -> list[Target]:
        client = route.client
        exchange = self.exchange(route.address.exchange)
        search = Search(self, client.permissions, client.protocol, route.sender, envelope)
        for key in _keys(envelope):
            self.check_writer(client, exchange.name, key)
            stream = None if exchange.name else self.find_stream(key)
            if stream is not None:
                stream.check_writer(client, envelope.key())
        search.start(exchange, _keys(envelope))
        return search.targets()


def _keys(envelope: Envelope) -> tuple[str, ...]:
    return (envelope.address.key, *envelope.props.copies, *envelope.props.blind_copies)
