"""The routes into and out of a queue, topic or exchange, for drawing."""

from collections import Counter
from typing import Literal

from msgspec import Struct

from broker.messages import KAFKA, MESH
from broker.node import Client, KafkaGroup, Link, LinkKind, Place, Topology
from broker.queues import Queue
from broker.routing import Destination, Exchange
from broker.shared_groups import SharedGroup
from broker.topics import Topic
from protocols.http.call import Call
from protocols.http.declarations import Text
from protocols.http.operation import Routes

route = Routes("Routing")


class Focus(Struct):
    kind: Literal["queue", "topic", "exchange"]
    name: Text


class PlaceView(Struct):
    """A queue, session, topic, group, exchange or the mesh.

    `step` is its distance from the focus, negative upstream. `omitted` counts its neighbours that
    were left out to keep the answer small. `consumers` counts those connected, by protocol.
    """

    kind: str
    name: str
    step: int
    omitted: int
    type: str | None = None  # of an exchange
    topic: str | None = None  # of a group
    backlog: int | None = None
    consumers: dict[str, int] = {}


class LinkView(Struct):
    """A way from one of `places` to another, by their indexes, with its patterns or keys."""

    source: int
    target: int
    kind: LinkKind
    labels: list[str]
    protocols: list[str]


class TopologyView(Struct):
    """The first place is the focus."""

    places: list[PlaceView]
    links: list[LinkView]


@route("GET /v1/topology")
async def get_topology(call: Call, query: Focus) -> TopologyView:
    """The routes into and out of a queue, topic or exchange, dead letters included."""
    topology = Topology(call.client, _find(call.client, query))
    for _ in topology.explore():
        await call.pace()
    indexes = {place: index for index, place in enumerate(topology.steps)}
    places = [
        _place_view(call.client, place, step, len(topology.omitted[place] - indexes.keys()))
        for place, step in topology.steps.items()
    ]
    return TopologyView(places, [_link_view(alike, indexes) for alike in topology.links.values()])


def _find(client: Client, focus: Focus) -> Destination:
    namespace = client.namespace
    if focus.kind == "queue":
        return namespace.queues.get(client, focus.name, None)
    if focus.kind == "topic":
        return namespace.topics.open(client, focus.name, None)
    return namespace.exchanges.open(client, focus.name)


def _link_view(alike: list[Link], indexes: dict[Place, int]) -> LinkView:
    first = alike[0]
    labels = list(dict.fromkeys(each.label for each in alike if each.label))
    protocols = sorted({each.protocol for each in alike if each.protocol})
    return LinkView(indexes[first.source], indexes[first.target], first.kind, labels, protocols)


def _place_view(client: Client, place: Place, step: int, omitted: int) -> PlaceView:
    if isinstance(place, KafkaGroup):
        group, topic = place.group, place.topic.name
        lag = sum(each.lag for each in client.namespace.groups.lags(client, group, topic))
        members = {KAFKA: len(group.members)} if group.members else {}
        return PlaceView("group", group.name, step, omitted, None, topic, lag, members)
    view = PlaceView("group", place.name, step, omitted)
    if isinstance(place, SharedGroup):
        view.topic, view.backlog = place.topic.name, place.backlog
        consumers = [each for reader in place.readers.values() for each in reader.consumers]
        view.consumers = Counter(each.client.protocol for each in consumers)
    elif isinstance(place, Queue):
        view.kind, view.backlog = "session" if place.private else "queue", place.held
        view.consumers = Counter(each.client.protocol for each in place.consumers)
    elif isinstance(place, Exchange):
        view.kind, view.type = "mesh" if place.name == MESH else "exchange", place.definition.type
    elif isinstance(place, Topic):
        view.kind = "topic"
    return view
