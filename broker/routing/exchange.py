"""The types of exchange. Each picks, from its bindings, those that a message follows."""

from __future__ import annotations

import math
from collections.abc import Mapping
from hashlib import blake2b
from typing import TYPE_CHECKING, Final

import msgspec

from broker import messages
from broker.access import Right
from broker.errors import Invalid
from broker.messages import Envelope, Item, Pattern, SubscriptionOptions, dots_to_slashes, literal
from broker.routing.binding import Binding
from broker.routing.destination import EXCHANGE, REFUSED, ROUTED, STORED, Destination
from broker.routing.exchange_definition import ExchangeDefinition
from broker.routing.trie import Trie
from broker.shard import Delays

if TYPE_CHECKING:
    from broker.routing.router import Router

# The target, the key and the arguments: what makes a binding the same as another.
Identity = tuple[Destination, str, bytes]
pack_sorted: Final = msgspec.msgpack.Encoder(order="sorted").encode


class Exchange(Destination):
    """A fanout exchange, and the base class of the other types."""

    def __init__(self, router: Router, name: str, id: int, definition: ExchangeDefinition) -> None:
        super().__init__(EXCHANGE, name, id, definition.durable)
        self.shard = router.shard
        self._router = router
        self.definition = definition
        self.alternate = definition.alternate  # its own, or else its policy's
        self.outgoing: dict[Identity, Binding] = {}
        self.reads_message = False  # whether more than the routing key decides
        self.delays: Delays | None = None
        if definition.delayed:
            self.delays = Delays(router.shard, id, self.durable, self._release)

    def pattern(self, key: str) -> Pattern:
        """What a binding key means here. Raises `Invalid`."""
        return literal(key)

    def add(self, binding: Binding) -> None:
        """Index a binding. Raises `Invalid` before it changes anything."""

    def remove(self, binding: Binding) -> None:
        """Undo `add`."""

    def match(self, key: str, envelope: Envelope | None) -> list[Binding]:
        return list(self.outgoing.values())

    def serves(self, binding: Binding) -> bool:
        """Whether the owner of one of its bindings may still read this exchange."""
        return self._router.owner(binding.owner).may(Right.READ, EXCHANGE, self.name)

    def offer(self, envelope: Envelope, options: SubscriptionOptions, force: bool) -> int:
        """Hold a delayed message, to route it when it is due."""
        tracer = self._router.tracer
        if self.delays is None or (self.shard.refusal and not force):
            if tracer is not None:
                tracer.refused(self, envelope, "storage_full")
            return ROUTED | REFUSED
        if tracer is not None:
            tracer.delayed(self, envelope)
        self.delays.add(Item(0, envelope, options))
        return ROUTED | STORED if self.durable and envelope.qos else ROUTED

    def _release(self, item: Item, index: int) -> None:
        self._router.forward(self, item)


class DirectExchange(Exchange):
    def __init__(self, router: Router, name: str, id: int, definition: ExchangeDefinition) -> None:
        super().__init__(router, name, id, definition)
        self._by_key: dict[str, dict[Binding, None]] = {}

    def add(self, binding: Binding) -> None:
        self._by_key.setdefault(binding.key, {})[binding] = None

    def remove(self, binding: Binding) -> None:
        del self._by_key[binding.key][binding]
        if not self._by_key[binding.key]:
            del self._by_key[binding.key]

    def match(self, key: str, envelope: Envelope | None) -> list[Binding]:
        bindings = self._by_key.get(key)
        return [] if bindings is None else list(bindings)


class TopicExchange(Exchange):
    def __init__(self, router: Router, name: str, id: int, definition: ExchangeDefinition) -> None:
        super().__init__(router, name, id, definition)
        self.trie: Trie[Binding] = Trie()

    def pattern(self, key: str) -> Pattern:
        return messages.amqp_binding(key)

    def add(self, binding: Binding) -> None:
        self.trie.add(binding.pattern.levels, binding)

    def remove(self, binding: Binding) -> None:
        self.trie.remove(binding.pattern.levels, binding)

    def match(self, key: str, envelope: Envelope | None) -> list[Binding]:
        return [
            binding
            for binding in self.trie.match(dots_to_slashes(key))
            if key or binding.takes_empty_key()
        ]


class MeshExchange(TopicExchange):
    """`amq.topic` or `amq.mesh`: two spellings of the mesh, whose trie they share."""

    def __init__(self, router: Router, name: str, id: int, definition: ExchangeDefinition) -> None:
        super().__init__(router, name, id, definition)
        self.trie = router.mesh.trie

    def pattern(self, key: str) -> Pattern:
        return (
            messages.mesh_pattern(key) if self.name == messages.MESH else messages.amqp_binding(key)
        )


class HeadersExchange(Exchange):
    def __init__(self, router: Router, name: str, id: int, definition: ExchangeDefinition) -> None:
        super().__init__(router, name, id, definition)
        self.reads_message = True
        # Whether all must match, and each header's packed value; None asks only that it be there.
        self._tests: dict[Binding, tuple[bool, dict[str, bytes | None]]] = {}

    def add(self, binding: Binding) -> None:
        arguments: dict[str, object] = {}
        if binding.arguments:
            arguments = msgspec.msgpack.decode(binding.arguments)
        mode = arguments.pop("x-match", "all")
        if mode not in ("all", "any", "all-with-x", "any-with-x"):
            expected = "expected all, any, all-with-x, or any-with-x"
            raise Invalid(f"Invalid x-match field value {mode!r}; {expected}")
        wanted: dict[str, bytes | None] = {
            name: None if value is None else _comparable(value)
            for name, value in arguments.items()
            if str(mode).endswith("-with-x") or not name.startswith("x-")
        }
        self._tests[binding] = (str(mode).startswith("all"), wanted)

    def remove(self, binding: Binding) -> None:
        del self._tests[binding]

    def match(self, key: str, envelope: Envelope | None) -> list[Binding]:
        fields = _headers(envelope)
        found: list[Binding] = []
        for binding, (every, wanted) in self._tests.items():
            hits = [
                name in fields and (value is None or value == _comparable(fields[name]))
                for name, value in wanted.items()
            ]
            if all(hits) if every else any(hits):
                found.append(binding)
        return found


def _headers(envelope: Envelope | None) -> Mapping[str, object]:
    """The headers that exchanges route by, which include those that dead-lettering adds."""
    if envelope is None:
        return {}
    if not envelope.props.deaths:
        return envelope.fields()
    return {**envelope.fields(), **messages.death_summary(envelope.props)}


def _comparable(value: object) -> bytes:
    """A header's value, packed so that text equals a byte array of the same bytes."""
    return pack_sorted(value.encode() if isinstance(value, str) else value)


class HashExchange(Exchange):
    """Rendezvous hashing: a binding's key is its weight, and only its own share moves with it."""

    def __init__(self, router: Router, name: str, id: int, definition: ExchangeDefinition) -> None:
        super().__init__(router, name, id, definition)
        self._field = definition.hash_header
        if definition.hash_property is not None:
            self._field = messages.PROPERTY + definition.hash_property
        self.reads_message = self._field is not None

    def pattern(self, key: str) -> Pattern:
        if not (key.isascii() and key.removeprefix("+").isdigit() and int(key) > 0):
            raise Invalid(f"The binding key must be an integer above 0, its weight: {key!r}")
        return literal(key)

    def match(self, key: str, envelope: Envelope | None) -> list[Binding]:
        value: object = key
        if self._field is not None:
            value = _headers(envelope).get(self._field)
        best: list[Binding] = []
        best_score = 0.0
        for binding in self.outgoing.values():
            digest = blake2b(pack_sorted((value, binding.target.name)), digest_size=6).digest()
            draw = (int.from_bytes(digest, "big") + 0.5) / 2**48
            score = -float(binding.key) / math.log(draw)
            if score > best_score:
                best, best_score = [binding], score
        return best


TYPES: Final[dict[str, type[Exchange]]] = {
    "direct": DirectExchange,
    "fanout": Exchange,
    "topic": TopicExchange,
    "headers": HeadersExchange,
    "x-consistent-hash": HashExchange,
}
