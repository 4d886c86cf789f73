"""One walk from an exchange, through any others, to the destinations of a message."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from broker.access.user import Right, User
from broker.envelope import MESH, Envelope
from broker.message import PLAIN, Terms
from broker.patterns import AMQP_SPELLING, swap
from broker.routing.binding import Binding
from broker.routing.destination import TOPIC, Destination, Target
from broker.routing.exchange import Exchange, MeshExchange
from broker.routing.mesh import AMQP, merge

if TYPE_CHECKING:
    from broker.namespace import Namespace


class Search:
    """With no envelope, it finds what any message with the key would reach, or that it varies."""

    def __init__(
        self,
        space: Namespace,
        user: User,
        protocol: str,
        sender: Destination | None,
        envelope: Envelope | None,
    ) -> None:
        self.varies = False  # by message
        self.personal = False  # by publisher
        self.found: dict[Destination, Terms] = {}
        self.followed: list[Binding] = []
        self._space = space
        self._user = user
        self._protocol = protocol
        self._sender = sender
        self._envelope = envelope
        self._visited: set[tuple[Exchange, str]] = set()

    def targets(self) -> list[Target]:
        return list(self.found.items())

    def start(self, exchange: Exchange, key: str, terms: Terms = PLAIN) -> None:
        """Walk from an exchange that the publisher is known to have the right to use."""
        unvisited = [(exchange, key, terms)]
        while unvisited:
            exchange, key, terms = unvisited.pop()
            if (exchange, key) in self._visited:
                continue
            self._visited.add((exchange, key))
            for onward, onward_key, onward_terms in self._step(exchange, key, terms):
                if self._may_enter(onward, onward_key):
                    unvisited.append((onward, onward_key, onward_terms))

    def _step(
        self, exchange: Exchange, key: str, terms: Terms
    ) -> list[tuple[Exchange, str, Terms]]:
        """Add the destinations that one exchange leads to; return the exchanges."""
        space, envelope = self._space, self._envelope
        if not exchange.name:
            named = space.queues.by_name.get(key) or space.streams.topic(key)
            if named is not None:
                self._add(named, terms)
            return []
        if isinstance(exchange, MeshExchange):
            return self._step_mesh(key if exchange.name == MESH else swap(key))
        self.varies = self.varies or exchange.reads_message or exchange.delays is not None
        if exchange.delays is not None and envelope is not None and envelope.handling.delay_ms > 0:
            self._add(exchange, terms)
            return []
        bindings = exchange.match(key, envelope)
        alternate = exchange.definition.alternate
        if not bindings and alternate is not None and alternate in space.exchanges.by_name:
            return [(space.exchanges.by_name[alternate], key, terms)]
        onward: list[tuple[Exchange, str, Terms]] = []
        for binding in bindings:
            self.followed.append(binding)
            target = binding.target
            if isinstance(target, Exchange):
                onward.append((target, key, terms))
            else:
                self._add(target, replace(terms, routed=True) if target.kind == TOPIC else terms)
        return onward

    def _step_mesh(self, subject: str) -> list[tuple[Exchange, str, Terms]]:
        onward: list[tuple[Exchange, str, Terms]] = []
        for binding in self._space.router.mesh.match(subject, self._protocol):
            target, terms = binding.target, binding.terms
            if binding.no_local:
                self.personal = True
                if target is self._sender:
                    continue
            self.followed.append(binding)
            dotted = binding.pattern.spelling == AMQP_SPELLING
            if dotted and self._protocol != AMQP:
                terms = replace(terms, dotted=True)
            if isinstance(target, Exchange):
                onward.append((target, swap(subject) if dotted else subject, terms))
            elif target.kind == TOPIC:
                self._add(target, replace(terms, routed=True, captured=True))
            else:
                self._add(target, terms)
        return onward

    def _may_enter(self, exchange: Exchange, key: str) -> bool:
        """No binding is a way onto a subject, or into a queue, that the publisher may not write."""
        if exchange.name and not isinstance(exchange, MeshExchange):
            return True
        self.personal = True
        return self._user.may(Right.WRITE, key if exchange.name == MESH else swap(key))

    def _add(self, target: Destination, terms: Terms) -> None:
        earlier = self.found.get(target)
        self.found[target] = terms if earlier is None else merge(earlier, terms)
