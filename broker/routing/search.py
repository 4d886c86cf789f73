"""One walk from an exchange, through any others, to the destinations of a message."""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec.structs import replace

from broker import messages
from broker.access import SUBJECT, Permissions, Right
from broker.messages import AMQP, MESH, PLAIN, Envelope, SubscriptionOptions, dots_to_slashes
from broker.routing.binding import Binding
from broker.routing.destination import TOPIC, Destination, Target
from broker.routing.exchange import Exchange, MeshExchange
from broker.routing.mesh import merge

if TYPE_CHECKING:
    from broker.routing.router import Router

# The routing key, then any CC and BCC. As in RabbitMQ they travel together: if one matches, all go
# on to a bound exchange, and none goes to the alternate.
Keys = tuple[str, ...]
Step = tuple[Exchange, Keys, SubscriptionOptions]


class Search:
    """With no envelope, it finds what every message with the key reaches, unless `varies`."""

    def __init__(
        self,
        router: Router,
        user: Permissions,
        protocol: str,
        sender: Destination | None,
        envelope: Envelope | None,
    ) -> None:
        self.varies = False  # the result depends on more of the message than its key
        self.personal = user.restricted  # the result depends on the publisher
        self.found: dict[Destination, SubscriptionOptions] = {}
        self.followed: list[Binding] = []
        self._router = router
        self._user = user
        self._protocol = protocol
        self._sender = sender
        self._envelope = envelope
        self._visited: set[tuple[Exchange, Keys]] = set()

    def targets(self) -> list[Target]:
        return list(self.found.items())

    def start(self, exchange: Exchange, keys: Keys, options: SubscriptionOptions = PLAIN) -> None:
        """Walk from an exchange that the publisher is known to have the right to use."""
        unvisited: list[Step] = [(exchange, keys, options)]
        while unvisited:
            exchange, keys, options = unvisited.pop()
            if not keys or (exchange, keys) in self._visited:
                continue
            self._visited.add((exchange, keys))
            for onward, onward_keys, onward_options in self._step(exchange, keys, options):
                allowed = tuple(key for key in onward_keys if self._may_enter(onward, key))
                unvisited.append((onward, allowed, onward_options))

    def _step(self, exchange: Exchange, keys: Keys, options: SubscriptionOptions) -> list[Step]:
        """Add the destinations that one exchange leads to; return the exchanges."""
        router, envelope = self._router, self._envelope
        if not exchange.name:
            for key in keys:
                named = router.find_queue(key) or self._stream(key)
                if named is not None:
                    self._add(named, options)
            return []
        if isinstance(exchange, MeshExchange):
            if exchange.name == MESH:
                return self._step_mesh(keys)
            followed = len(self.followed)
            steps = self._step_mesh(_dots_to_slashes(keys))
            matched_none = len(self.followed) == followed
            return self._alternate(exchange, keys, options) if matched_none else steps
        self.varies = self.varies or exchange.reads_message or exchange.delays is not None
        if exchange.delays is not None and envelope is not None and envelope.props.delay_ms > 0:
            self._add(exchange, replace(options, publisher=self._user.key))
            return []
        matched = {binding: None for key in keys for binding in exchange.match(key, envelope)}
        bindings = [binding for binding in matched if exchange.serves(binding)]
        if not bindings:
            return self._alternate(exchange, keys, options)
        onward: list[Step] = []
        for binding in bindings:
            self.followed.append(binding)
            target = binding.target
            if isinstance(target, Exchange):
                onward.append((target, keys, options))
            else:
                routed = replace(options, routed=True) if target.kind == TOPIC else options
                self._add(target, routed)
        return onward

    def _alternate(
        self, exchange: Exchange, keys: Keys, options: SubscriptionOptions
    ) -> list[Step]:
        alternate = self._router.exchanges.get(exchange.alternate) if exchange.alternate else None
        return [] if alternate is None else [(alternate, keys, options)]

    def _step_mesh(self, subjects: Keys) -> list[Step]:
        mesh, protocol = self._router.mesh, self._protocol
        onward: list[Step] = []
        for binding in {each: None for key in subjects for each in mesh.match(key, protocol)}:
            target, options = binding.target, binding.options
            if binding.no_local:
                self.personal = True
                if target is self._sender:
                    continue
            self.followed.append(binding)
            dotted = binding.pattern.spelling == messages.AMQP_SPELLING
            if dotted and protocol != AMQP:
                options = replace(options, dotted=True)
            if isinstance(target, Exchange):
                onward.append((target, _dots_to_slashes(subjects) if dotted else subjects, options))
            elif target.kind == TOPIC:
                if self._may_be_captured(binding):
                    self._add(target, replace(options, routed=True, captured=True))
            else:
                self._add(target, options)
        return onward

    def _stream(self, name: str) -> Destination | None:
        """A stream, unless it would publish the message on a subject closed to the publisher."""
        topic = self._router.find_stream(name)
        if topic is None or not topic.keyed:
            return topic
        self.varies = True
        subject = None if self._envelope is None else topic.subject_of(self._envelope.key())
        return topic if subject is None or self._user.may(Right.WRITE, SUBJECT, subject) else None

    def _may_enter(self, exchange: Exchange, key: str) -> bool:
        """No binding is a way onto a subject, or into a queue, that the publisher may not write."""
        if exchange.name and not isinstance(exchange, MeshExchange):
            return True
        self.personal = True
        return self._router.may_write(self._user, exchange.name, key)

    def _may_be_captured(self, binding: Binding) -> bool:
        """To write on a topic's own subject is to write to the topic."""
        name = binding.target.name
        own = self._user.restricted and binding.key == dots_to_slashes(name)
        return not own or binding.exchange is not None or self._user.may(Right.WRITE, TOPIC, name)

    def _add(self, target: Destination, options: SubscriptionOptions) -> None:
        checked = self._user.restricted and target.kind == TOPIC
        if checked and self._user.denied_by_acl(Right.WRITE, TOPIC, target.name):
            return
        earlier = self.found.get(target)
        self.found[target] = options if earlier is None else merge(earlier, options)


def _dots_to_slashes(keys: Keys) -> Keys:
    return tuple(dots_to_slashes(key) for key in keys)
