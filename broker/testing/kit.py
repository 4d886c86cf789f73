"""What one test has asked for and has seen. It outlives a restart of the node, but not a reset."""

from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import Final

from broker.node import Client, Namespace, Node
from broker.testing.faults import Faults
from broker.testing.injector import Injector
from broker.testing.published import MOST_BYTES, PublishedLog
from broker.tracing import MISSED, Event, Line, line_of

RECENT_EVENTS: Final = 100
# The record of what was published takes at most this part of the node's memory budget.
BUDGET_SHARE: Final = 8


class Kit:
    def __init__(self, node: Node) -> None:
        self.faults = Faults()
        self.published = PublishedLog(min(MOST_BYTES, node.memory.limit // BUDGET_SHARE))
        self._recent: deque[Event] = deque(maxlen=RECENT_EVENTS)
        self.attach(node)

    def attach(self, node: Node) -> None:
        """Watch a node's namespaces, and those that it serves later."""
        self.node, earlier = node, node.on_serve

        def on_serve(namespace: Namespace) -> None:
            self._watch(namespace)
            if earlier is not None:
                earlier(namespace)

        node.on_serve = on_serve
        for namespace in node.namespaces.values():
            self._watch(namespace)

    def detach(self) -> None:
        """The node has crashed, so nothing that its remains do has happened."""
        for namespace in self.node.namespaces.values():
            namespace.router.tracer = None

    def clients(self) -> list[Client]:
        """The clients that have a connection."""
        namespaces = self.node.namespaces.values()
        return list(chain.from_iterable(each.clients.values() for each in namespaces))

    def recent(self) -> list[Line]:
        """The latest trace events, oldest first."""
        latest: deque[Event] = deque(self._singles(), maxlen=RECENT_EVENTS)
        return [line_of(event, None) for event in latest]

    def _singles(self) -> Iterator[Event]:
        """Only as many batches are decoded as it takes to have enough events."""
        needed: list[Event] = []
        width = 0
        for event in reversed(self._recent):
            if width < RECENT_EVENTS and event.kind != MISSED:
                needed.append(event)
                width += event.width
        return chain.from_iterable(event.each() for event in reversed(needed))

    def _watch(self, namespace: Namespace) -> None:
        Injector(namespace.router, self.faults, self.published).listen(self._recent.append)
