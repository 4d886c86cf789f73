"""The routes into and out of a queue, topic or exchange, as a graph of bounded size."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Final, Literal, NamedTuple

from broker.delivery import Policy
from broker.groups import Group
from broker.messages import AMQP, DOTTED_MESH, KAFKA, MESH, dots_to_slashes, mesh_pattern
from broker.node.client import Client
from broker.queues import Queue
from broker.routing import Binding, Destination, Exchange
from broker.shard import Sliced
from broker.shared_groups import SharedGroup
from broker.topics import Topic

MOST_STEPS: Final = 6
MOST_NEIGHBOURS: Final = 12  # on each side of a place
MOST_PLACES: Final = 60  # on each side of the graph
MOST_LABELS: Final = 20


class KafkaGroup(NamedTuple):
    """A Kafka group, as a reader of one topic."""

    group: Group
    topic: Topic


# The exchange `amq.mesh` stands for the mesh, and so for `amq.topic` too.
Place = Destination | SharedGroup | KafkaGroup
LinkKind = Literal["binding", "subscription", "alternate", "dead_letter", "group"]


class Link(NamedTuple):
    """A way for messages to pass, with its pattern or key, and its subscriber's protocol."""

    source: Place
    target: Place
    kind: LinkKind
    label: str = ""
    protocol: str | None = None


# These yield None for each thing that they pass over, so that their work can be paced.
Links = Iterator[Link | None]


class Topology:
    """After `explore`, each place has a step: negative upstream of `focus`, positive downstream.

    Places that the client may not see are left out, and so is whatever lies beyond them.
    """

    def __init__(self, client: Client, focus: Destination) -> None:
        self._client = client
        self._namespace = client.namespace
        self._router = client.namespace.router
        self._mesh = self._router.exchange(MESH)
        self.focus = self._place(focus)
        self.steps: dict[Place, int] = {self.focus: 0}
        self.links: dict[tuple[Place, Place, str], list[Link]] = {}
        self.omitted: dict[Place, set[Place]] = defaultdict(set)  # its neighbours past the limits
        self._diverted: dict[Place, list[Link]] = defaultdict(list)  # by target
        self._kafka_groups: dict[str, list[Group]] = defaultdict(list)  # by topic

    def explore(self) -> Sliced[None]:
        yield from self._index()
        yield from self._walk(1, self._outgoing)
        yield from self._walk(-1, self._incoming)

    def dead_queues(self) -> Sliced[dict[Queue, list[Place]]]:
        """Find the queues that take dead letters, directly or from an exchange, and whose."""
        yield from self._index()
        found: dict[Queue, dict[Place, None]] = {}
        for place, links in self._diverted.items():
            dead = [link.source for link in links if link.kind == "dead_letter"]
            sources = dict.fromkeys(filter(self._sees, dead))
            ends = [place] if dead else []
            if dead and isinstance(place, Exchange) and place is not self._mesh:
                ends = [binding.target for binding in place.outgoing.values()]
            for end in ends:
                if isinstance(end, Queue) and not end.private and self._sees(end):
                    found.setdefault(end, {}).update(sources)
                yield
        return {queue: list(sources) for queue, sources in found.items()}

    def _index(self) -> Sliced[None]:
        namespace = self._namespace
        queues, exchanges = namespace.queues.by_name, self._router.exchanges
        for source in [*queues.values(), *exchanges.values(), *namespace.shared_groups]:
            for link in self._diversions(source):
                self._diverted[link.target].append(link)
                yield
            yield
        for group in namespace.groups.visible(self._client):
            for topic in group.offsets.topics() | (group.membership.topics() or set()):
                self._kafka_groups[topic].append(group)
            yield

    def _walk(self, direction: int, links_of: Callable[[Place], Links]) -> Sliced[None]:
        """A place in a cycle is on both sides, and is walked from in both directions."""
        room, unvisited = MOST_PLACES, deque[Place]([self.focus])
        steps: dict[Place, int] = {self.focus: 0}
        while unvisited:
            place, added = unvisited.popleft(), 0
            step = steps[place] + direction
            # Every subscription leaves the mesh, and most have nothing to do with the focus.
            if place is self._mesh and direction > 0 and place is not self.focus:
                continue
            for link in links_of(place):
                yield
                if link is None:
                    continue
                other = link.target if direction > 0 else link.source
                if not self._sees(other):
                    continue
                if other not in steps:
                    if not room or added == MOST_NEIGHBOURS or abs(step) > MOST_STEPS:
                        self.omitted[place].add(other)
                        continue
                    room, added = room - 1, added + 1
                    steps[other] = step
                    self.steps.setdefault(other, step)
                    unvisited.append(other)
                alike = self.links.setdefault(link[:3], [])
                if len(alike) < MOST_LABELS and link not in alike:
                    alike.append(link)

    def _outgoing(self, place: Place) -> Links:
        yield from self._diversions(place)
        if place is self._mesh:
            yield from (self._bound(each) if each else None for each in self._subscriptions())
        elif isinstance(place, Exchange):
            yield from map(self._bound, list(place.outgoing.values()))
        elif isinstance(place, Topic):
            for group in self._namespace.shared_groups.of_topic(place):
                yield Link(place, group, "group")
            for each in self._kafka_groups[place.name]:
                if self._namespace.shared_groups.by_name.get(each.name) is None:
                    yield Link(place, KafkaGroup(each, place), "group", protocol=KAFKA)
            matched = self._router.mesh.match(place.address.subject, KAFKA)
            for binding in self._subscriptions() if place.keyed else matched:
                yield self._fed(place, binding) if binding else None

    def _incoming(self, place: Place) -> Links:
        yield from self._diverted[place]
        if isinstance(place, SharedGroup | KafkaGroup):
            yield Link(place.topic, place, "group")
            return
        spellings = [place, self._router.exchange(DOTTED_MESH)] if place is self._mesh else [place]
        bindings = [binding for each in spellings for binding in each.bindings]
        yield from map(self._bound, bindings)
        for binding in filter(self._on_mesh, bindings):
            for topic in list(self._namespace.topics):
                yield self._fed(topic, binding)

    def _diversions(self, place: Place) -> Iterator[Link]:
        """The ways that its dead letters take, or for an exchange its unroutable messages."""
        if isinstance(place, Queue):
            yield from self._dead_letters(place, place.policy)
        elif isinstance(place, SharedGroup):
            yield from self._dead_letters(place, place.definition.policy)
        elif isinstance(place, Exchange) and place.definition.alternate in self._router.exchanges:
            alternate = self._router.exchange(place.definition.alternate)
            yield Link(place, self._place(alternate), "alternate")

    def _dead_letters(self, source: Place, policy: Policy) -> Iterator[Link]:
        router, name, key = self._router, policy.dead_letter_exchange, policy.dead_letter_key
        targets: list[Destination | None]
        if name is None:
            targets = [self._namespace.queues.by_name.get(policy.dead_message_queue or "")]
        elif key is not None and not name:
            targets = [router.find_queue(key) or router.find_stream(key)]
        elif key is not None and name in (MESH, DOTTED_MESH):
            subject = key if name == MESH else dots_to_slashes(key)
            targets = [binding.target for binding in router.mesh.match(subject, AMQP)]
        else:
            targets = [router.exchanges.get(name)]
        for target in filter(None, targets):
            yield Link(source, self._place(target), "dead_letter", key or "")

    def _subscriptions(self) -> Iterator[Binding | None]:
        namespace = self._namespace
        queues, exchanges = namespace.queues.by_id, self._router.exchanges
        for target in [*queues.values(), *namespace.topics, *exchanges.values()]:
            yield None
            yield from filter(self._on_mesh, list(target.bindings))

    def _on_mesh(self, binding: Binding) -> bool:
        return binding.exchange is None or self._place(binding.exchange) is self._mesh

    def _bound(self, binding: Binding) -> Link:
        source = self._place(binding.exchange or self._mesh)
        kind: LinkKind = "subscription" if source is self._mesh else "binding"
        return Link(source, self._place(binding.target), kind, binding.key, binding.protocol)

    def _fed(self, topic: Topic, binding: Binding) -> Link | None:
        """The link by which a topic's records reach a subscriber, if any of them do."""
        subject, pattern = topic.address.subject, binding.pattern
        if topic.publishes == "none" or binding.target is topic or pattern.excludes:
            return None
        by_key = topic.keyed and pattern.overlaps(mesh_pattern(f"{subject}/>"))
        if by_key or self._router.mesh.reaches(binding, subject, KAFKA):
            return self._bound(binding)._replace(source=topic)
        return None

    def _place(self, destination: Destination) -> Destination:
        is_mesh = isinstance(destination, Exchange) and destination.name == DOTTED_MESH
        return self._mesh if is_mesh else destination

    def _sees(self, place: Place) -> bool:
        client = self._client
        if isinstance(place, SharedGroup):
            return place in self._namespace.shared_groups.visible(client, place.name)
        if isinstance(place, KafkaGroup):
            return client.sees_offsets(place.topic.name)
        return place is self._mesh or place.seen_by(client)
