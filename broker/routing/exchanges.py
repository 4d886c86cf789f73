"""The exchanges of one namespace, and their bindings."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Final

from broker.access import Caller, Right
from broker.errors import Conflict, Invalid
from broker.messages import DOTTED_MESH, MESH, check_name
from broker.routing.binding import Binding
from broker.routing.destination import EXCHANGE, QUEUE, Destination
from broker.routing.exchange import TYPES, Exchange, MeshExchange, pack_sorted
from broker.routing.exchange_definition import ExchangeDefinition, StoredBinding, StoredExchange
from broker.routing.router import Router
from broker.shard import keys

KIND: Final = "exchange"
BINDING_KIND: Final = "binding"
RESERVED_PREFIX: Final = "amq."
BUILT_IN: Final = {
    "": "direct",
    "amq.direct": "direct",
    "amq.fanout": "fanout",
    "amq.headers": "headers",
    "amq.match": "headers",
    DOTTED_MESH: "topic",
    MESH: "topic",
}


class Exchanges:
    def __init__(self, router: Router) -> None:
        self.shard = router.shard
        self.by_name = router.exchanges
        self.get = router.exchange
        # The policies set this. It is told of each exchange that is made or deleted.
        self.govern: Callable[[Exchange], None] = lambda _: None
        self._router = router
        for name, type in BUILT_IN.items():
            make = MeshExchange if type == "topic" else TYPES[type]
            self.by_name[name] = make(self._router, name, 0, ExchangeDefinition(type))

    def load(
        self, queues: Mapping[str, Destination], topics: Mapping[str, Destination]
    ) -> Iterator[None]:
        """Bindings lead to these queues and topics, by name."""
        shard = self.shard
        for _, value in shard.journal.load(keys.under(KIND)):
            delays = self._add(keys.unpack(value, StoredExchange)).delays
            if delays is not None:
                delays.load()
        targets: dict[str, Mapping[str, Destination]] = {QUEUE: queues, EXCHANGE: self.by_name}
        for key, value in shard.journal.load(keys.under(BINDING_KIND)):
            record = keys.unpack(value, StoredBinding)
            exchange = self.by_name.get(record.exchange)
            target = targets.get(record.kind, topics).get(record.target)
            if exchange is None or target is None:  # lost in a repair
                shard.journal.delete(key)
                continue
            binding = Binding(target, exchange.pattern(record.key), record.owner, record.protocol)
            binding.arguments, binding.id = record.arguments, keys.number_at(key)
            self._link(exchange, binding)
            yield

    def close(self) -> None:
        for exchange in self.by_name.values():
            if exchange.delays is not None:
                exchange.delays.close()

    def visible(self, client: Caller) -> list[Exchange]:
        named = sorted(self.by_name.items())
        return [
            exchange for name, exchange in named if name in BUILT_IN or client.sees(EXCHANGE, name)
        ]

    def open(self, client: Caller, name: str) -> Exchange:
        """An exchange that the client may see."""
        if name not in BUILT_IN:
            client.require(Right.DESCRIBE, EXCHANGE, name)
        return self._router.exchange(name)

    def create(self, client: Caller, name: str, definition: ExchangeDefinition) -> Exchange:
        self._check_changeable(client, name)
        if name in self.by_name:
            raise Conflict(f"exchange {name!r} exists", EXCHANGE, name)
        if definition.type not in TYPES:
            text = f"unknown exchange type {definition.type!r}; there are {', '.join(TYPES)}"
            raise Invalid(text, "setting", "type")
        if definition.alternate:
            client.require(Right.READ, EXCHANGE, name)
            self.check_alternate(client, definition.alternate)
        self.shard.check_room("exchanges", len(self.by_name) - len(BUILT_IN) + 1)
        id = self.shard.new_id(definition.durable)
        stored = StoredExchange(id, check_name(EXCHANGE, name), definition)
        if definition.durable:
            self.shard.journal.put(keys.key(KIND, id), keys.pack(stored))
        return self._add(stored)

    def check_alternate(self, client: Caller, name: str) -> None:
        """Refuse an alternate exchange that the client may not write to."""
        if name not in (MESH, DOTTED_MESH) or client.permissions.only_expressions:
            client.require(Right.WRITE, EXCHANGE, name)

    def delete(self, client: Caller, name: str, if_unused: bool = False) -> None:
        self._check_changeable(client, name)
        exchange = self.get(name)
        if if_unused and exchange.outgoing:
            raise Conflict(f"exchange {name!r} is in use", EXCHANGE, name)
        self._remove(exchange)

    def bind(
        self,
        client: Caller,
        source: str,
        target: Destination,
        key: str,
        arguments: Mapping[str, object] | None = None,
    ) -> None:
        """Bind a queue, a stream's topic or an exchange.

        Binding twice changes nothing, unless the first owner has lost the right to the binding.
        """
        exchange = self._bindable(client, source, target)
        binding = Binding(target, exchange.pattern(key), client.key, client.protocol)
        binding.arguments = pack_sorted(arguments) if arguments else b""
        self._check_key(client, exchange, key)
        existing = exchange.outgoing.get((target, key, binding.arguments))
        if existing is not None and self._in_force(exchange, existing):
            return
        if isinstance(exchange, MeshExchange):
            self._router.check_subscriber(client, binding.pattern)
        if existing is None:
            self._router.check_room(len(target.bindings) + 1)
            self._link(exchange, binding)
        else:
            binding, existing.owner = existing, client.key
            self._router.changed()
        if exchange.durable and target.durable:
            binding.id = binding.id or self.shard.new_id(True)
            details = (binding.arguments, binding.owner, binding.protocol)
            record = StoredBinding(source, target.kind, target.name, key, *details)
            self.shard.journal.put(keys.key(BINDING_KIND, binding.id), keys.pack(record))

    def unbind(
        self,
        client: Caller,
        source: str,
        target: Destination,
        key: str,
        arguments: Mapping[str, object] | None = None,
    ) -> None:
        """Undo `bind`, if that was done."""
        exchange = self._bindable(client, source, target)
        self._check_key(client, exchange, key)
        binding = exchange.outgoing.get((target, key, pack_sorted(arguments) if arguments else b""))
        if binding is not None:
            self._unlink(binding)

    def unbind_all(self, target: Destination) -> None:
        """Remove every binding and subscription that leads to a destination."""
        for binding in list(target.bindings):
            self._unlink(binding)

    def subscriptions(self, target: Destination) -> list[str]:
        """A queue's patterns: the keys of its bindings to `amq.mesh`."""
        mesh = self.by_name[MESH]
        return list({binding.key: None for binding in target.bindings if binding.exchange is mesh})

    def check_subscriptions(self, client: Caller, patterns: Sequence[str]) -> None:
        """Raise what `set_subscriptions` would for these patterns."""
        self._router.check_room(len(patterns))
        for text in patterns:
            self._router.check_subscriber(client, self.by_name[MESH].pattern(text))

    def set_subscriptions(
        self, client: Caller, queue: Destination, patterns: Sequence[str]
    ) -> None:
        mesh, wanted = self._bindable(client, MESH, queue), set(patterns)
        self.check_subscriptions(client, list(wanted - set(self.subscriptions(queue))))
        for binding in list(queue.bindings):
            if binding.exchange is mesh and binding.key not in wanted:
                self._unlink(binding)
        for text in patterns:
            self.bind(client, MESH, queue, text)

    def _in_force(self, exchange: Exchange, binding: Binding) -> bool:
        if isinstance(exchange, MeshExchange):
            owner = self._router.owner(binding.owner)
            return binding.pattern.excludes or owner.may_subscribe(binding.pattern)
        return exchange.serves(binding)

    def _check_key(self, client: Caller, exchange: Exchange, key: str) -> None:
        """As on RabbitMQ, topic permissions hold even for a binding that exists, and to unbind."""
        self._router.check_key(client, Right.READ, exchange.name, key)
        if exchange.name == DOTTED_MESH and client.permissions.only_expressions:
            self._router.check_subscriber(client, exchange.pattern(key))

    def _check_changeable(self, client: Caller, name: str) -> None:
        if not name or name.startswith(RESERVED_PREFIX):
            text = f"the default exchange and names that start with {RESERVED_PREFIX} are reserved"
            raise client.denied(text, EXCHANGE, name, Right.MANAGE)
        client.require(Right.MANAGE, EXCHANGE, name)

    def _bindable(self, client: Caller, source: str, target: Destination) -> Exchange:
        if not source or not target.name:
            raise client.denied("the default exchange takes no bindings", EXCHANGE, "", Right.BIND)
        target.require(client, Right.BIND)
        exchange = self.get(source)
        if not isinstance(exchange, MeshExchange) or client.permissions.only_expressions:
            client.require(Right.READ, EXCHANGE, source)
        return exchange

    def _add(self, stored: StoredExchange) -> Exchange:
        make = TYPES[stored.definition.type]
        exchange = make(self._router, stored.name, stored.id, stored.definition)
        self.by_name[exchange.name] = exchange
        self._router.changed()
        self.govern(exchange)
        return exchange

    def _remove(self, exchange: Exchange) -> None:
        if self.by_name.pop(exchange.name, None) is None:
            return
        for binding in list(exchange.outgoing.values()):
            self._unlink(binding)
        self.unbind_all(exchange)
        if exchange.delays is not None:
            self.shard.discards["exchange_deleted"] += exchange.delays.count
            if self._router.tracer is not None:
                self._router.tracer.emptied(exchange, "exchange_deleted", exchange.delays.count)
            exchange.delays.erase()
        if exchange.durable:
            self.shard.journal.delete(keys.key(KIND, exchange.id))
        self._router.changed()
        self.govern(exchange)

    def _link(self, exchange: Exchange, binding: Binding) -> None:
        exchange.add(binding)
        binding.exchange = exchange
        exchange.outgoing[binding.target, binding.key, binding.arguments] = binding
        binding.target.bindings[binding] = None
        self._router.changed()

    def _unlink(self, binding: Binding) -> None:
        exchange = binding.exchange
        if exchange is None:
            self._router.unsubscribe(binding)
        elif binding in binding.target.bindings:
            del binding.target.bindings[binding]
            del exchange.outgoing[binding.target, binding.key, binding.arguments]
            exchange.remove(binding)
            self._router.changed()
            if binding.id:
                self.shard.journal.delete(keys.key(BINDING_KIND, binding.id))
            if exchange.definition.auto_delete and not exchange.outgoing:
                self._remove(exchange)
