"""The mesh: every protocol's subscriptions in one trie, and which of them a subject satisfies."""

from collections.abc import Callable
from typing import Final

from broker.access import SUBJECT, Permissions, Right
from broker.messages import AMQP, AMQP_SPELLING, HTTP, KAFKA, SubscriptionOptions
from broker.routing.binding import Binding
from broker.routing.destination import TOPIC, Destination
from broker.routing.trie import Trie
from broker.settings import CoreSettings

EVERY_PROTOCOL: Final = ""


class Mesh:
    def __init__(self, settings: CoreSettings, owner: Callable[[str], Permissions]) -> None:
        self._settings = settings
        self._owner = owner
        self.trie: Trie[Binding] = Trie()

    def match(self, subject: str, protocol: str) -> list[Binding]:
        """The subscriptions that want a subject published on a protocol, and may have it."""
        found: list[Binding] = []
        excluded: set[Destination] = set()
        for binding in self.trie.match(subject):
            if binding.pattern.excludes:
                if not binding.pattern.skips(subject):
                    excluded.add(binding.target)
            elif self._admits(binding, subject, protocol):
                found.append(binding)
        if excluded:
            return [binding for binding in found if binding.target not in excluded]
        return found

    def reaches(self, binding: Binding, subject: str, protocol: str) -> bool:
        """Whether `match` would give one binding, without finding all the others."""
        if not (binding.pattern.matches(subject) and self._admits(binding, subject, protocol)):
            return False
        patterns = [each.pattern for each in binding.target.bindings]
        return not any(each.excludes and each.matches(subject) for each in patterns)

    def _admits(self, binding: Binding, subject: str, protocol: str) -> bool:
        pattern = binding.pattern
        if pattern.spelling == AMQP_SPELLING and protocol == AMQP:
            # Between AMQP clients `amq.topic` is RabbitMQ's, where `$` is a plain character.
            if not subject and not binding.takes_empty_key():
                return False
        elif pattern.skips(subject):
            return False
        if not self._settings.mesh and not _same_protocol(binding, protocol):
            return False
        right = Right.READ_RECORDS if protocol == KAFKA else Right.READ
        return self._owner(binding.owner).may(right, SUBJECT, subject)


def _same_protocol(binding: Binding, protocol: str) -> bool:
    # A topic's `subscriptions` are Kafka's way to subscribe, and REST's too.
    if binding.target.kind == TOPIC and binding.exchange is None:
        return protocol in (KAFKA, HTTP)
    return binding.protocol in (protocol, EVERY_PROTOCOL)


def merge(options: SubscriptionOptions, other: SubscriptionOptions) -> SubscriptionOptions:
    """The options of the one copy that goes to a destination matched twice."""
    if options == other:
        return options
    return SubscriptionOptions(
        max(options.qos, other.qos),
        options.retain or other.retain,
        tuple(sorted({*options.identifiers, *other.identifiers})),
        options.dotted or other.dotted,
        options.routed or other.routed,
        options.captured or other.captured,
        options.publisher,
    )
