"""The groups of a topic, shared ones and Kafka's: their settings, their lag, and resetting them."""

from typing import Literal

from msgspec import Struct

from broker.access import Right
from broker.errors import missing
from broker.groups import Lag
from broker.messages import tags_slip
from broker.shared_groups import GROUP, SharedGroup, edge
from broker.topics import NO_OFFSET, Topic, offsets_at
from protocols.http import declarations, stats
from protocols.http.call import Call
from protocols.http.declarations import Count, Fields, GroupFields, group_fields
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page
from protocols.http.problems import invalid
from protocols.http.routes.queues import ConsumerView, consumer_page
from protocols.http.stats import Progress
from protocols.http.times import read_time

route = Routes("Groups")


class LagView(Struct, omit_defaults=True):
    """A group's lag in one partition. All before `offset` is acknowledged or committed.

    Where a Kafka group has no offset, `committed` is false and the lag is the whole partition.
    """

    partition: int
    offset: int
    end: int
    backlog: int
    committed: bool = True


class GroupView(GroupFields, kw_only=True):
    """A group on one topic. Only a shared one has settings, and only Kafka's has a `state`.

    `backlog` is all that is not yet acknowledged or committed, and null when broadcasting. A
    group is `owned` once a user who is not an admin has made or joined it.
    """

    name: str
    topic: str
    kind: Literal["shared", "kafka"]
    state: str | None
    backlog: int | None
    unacked: int
    consumers: int
    offsets: list[LagView]
    owned: bool
    warnings: list[str]


class GroupMemberView(Struct):
    """A member of a Kafka group. Only a static one has an `instance_id`."""

    id: str
    client_id: str
    host: str
    instance_id: str | None


class Reset(Fields):
    """`to` is `earliest`, `latest`, an ISO 8601 time, or an offset by partition."""

    to: str | dict[int, Count]


class ResetPreview(Struct):
    """The offsets that a reset would pass over for good, and those it would deliver again."""

    skipped: int
    repeated: int


def _lag_view(lag: Lag) -> LagView:
    committed = lag.committed != NO_OFFSET
    offset = lag.committed if committed else lag.end - lag.lag
    return LagView(lag.partition, offset, lag.end, lag.lag, committed)


def group_view(group: SharedGroup | Progress) -> GroupView:
    if isinstance(group, Progress):
        return GroupView(
            name=group.name,
            topic=group.topic,
            kind="kafka",
            state=group.group.state.value,
            backlog=group.backlog,
            unacked=0,
            consumers=len(group.group.members),
            offsets=[_lag_view(lag) for lag in group.lags],
            owned=bool(group.group.owner),
            warnings=[],
        )
    readers = group.readers.values()
    cursors = [] if group.broadcasting else group.reader().partitions
    return GroupView(
        **group_fields(group.definition),
        name=group.name,
        topic=group.topic.name,
        kind="shared",
        state=None,
        backlog=group.backlog,
        unacked=sum(reader.unacked for reader in readers),
        consumers=sum(len(reader.consumers) for reader in readers),
        offsets=[LagView(each.index, each.floor, each.limit(), each.backlog) for each in cursors],
        owned=bool(group.owner),
        warnings=[str(slip)] if (slip := tags_slip(group.definition.tags)) else [],
    )


def _topic(call: Call, name: str) -> Topic:
    return call.client.namespace.topics.open(call.client, name, Right.SEE_OFFSETS)


def _find(call: Call, topic: Topic, name: str) -> SharedGroup | Progress:
    client, namespace = call.client, call.client.namespace
    if shared := namespace.shared_groups.get(client, topic, name, Right.DESCRIBE):
        return shared
    if not namespace.groups.holds_offsets(name):
        raise missing(GROUP, name)
    lags = namespace.groups.lag(client, name, topic.name)
    return Progress(namespace.groups.find(client, name, Right.DESCRIBE), topic.name, lags)


def _find_in_use(call: Call, topic: str, name: str) -> SharedGroup | Progress:
    found = _find(call, _topic(call, topic), name)
    if isinstance(found, Progress) and not (found.lags or found.group.members):
        raise missing(GROUP, name)
    return found


async def _page(call: Call, query: Listing, topic: str | None) -> Page[GroupView]:
    shared = call.client.namespace.shared_groups.visible(call.client)
    kafka = await stats.kafka_groups(call, call.client)
    groups: list[SharedGroup | Progress] = [
        *(each for each in shared if topic in (None, each.topic.name)),
        *(each for each in kafka if topic in (None, each.topic)),
    ]

    def topic_of(group: SharedGroup | Progress) -> str:
        return "" if topic else group.topic if isinstance(group, Progress) else group.topic.name

    return await page(call, groups, query, lambda each: each.name, group_view, also=topic_of)


@route("GET /v1/groups")
async def list_groups(call: Call, query: Listing) -> Page[GroupView]:
    """List the groups of every topic. A group of several topics is listed for each."""
    return await _page(call, query, None)


@route("GET /v1/topics/{topic}/groups")
async def list_topic_groups(call: Call, topic: str, query: Listing) -> Page[GroupView]:
    """List a topic's groups."""
    return await _page(
        call, query, call.client.namespace.topics.open(call.client, topic, None).name
    )


@route("PUT /v1/topics/{topic}/groups/{group}", audited=True)
async def put_group(call: Call, topic: str, group: str, body: GroupFields) -> GroupView:
    """Make a shared group, or change the fields given."""
    return group_view(declarations.put_group(call.client, topic, group, body))


@route("GET /v1/topics/{topic}/groups/{group}")
async def get_group(call: Call, topic: str, group: str) -> GroupView:
    """Show a group of either kind, with its lag."""
    return group_view(_find_in_use(call, topic, group))


@route("DELETE /v1/topics/{topic}/groups/{group}", audited=True)
async def delete_group(call: Call, topic: str, group: str) -> None:
    """Delete a shared group, or a Kafka group's offsets in this topic."""
    client, namespace, found = call.client, call.client.namespace, _find_in_use(call, topic, group)
    if isinstance(found, SharedGroup):
        found.topic.require(client, Right.READ)
        namespace.shared_groups.check_change(client, found, Right.DELETE)
        namespace.shared_groups.remove(found)
        return
    namespace.groups.delete_offsets(client, group, topic)
    if not found.group.offsets and not found.group.members:
        namespace.groups.delete(client, group)


@route("GET /v1/topics/{topic}/groups/{group}/consumers")
async def list_group_consumers(
    call: Call, topic: str, group: str, query: Listing
) -> Page[ConsumerView]:
    """List a shared group's consumers."""
    groups = call.client.namespace.shared_groups
    found = groups.find(call.client, _topic(call, topic), group, Right.DESCRIBE)
    return await consumer_page(call, list(found.readers.values()), query)


@route("GET /v1/topics/{topic}/groups/{group}/members")
async def list_group_members(
    call: Call, topic: str, group: str, query: Listing
) -> Page[GroupMemberView]:
    """List a Kafka group's members. `search` looks in their ids and hosts."""
    found = _find_in_use(call, topic, group)
    if isinstance(found, SharedGroup):
        raise missing("Kafka group", group)
    return await page(
        call,
        found.group.members.values(),
        query,
        lambda each: f"{each.client_id} {each.id} {each.instance_id or ''} {each.host}",
        lambda each: GroupMemberView(each.id, each.client_id, each.host, each.instance_id),
    )


@route("POST /v1/topics/{topic}/groups/{group}/reset", audited=True)
async def reset_group(call: Call, topic: str, group: str, body: Reset) -> GroupView:
    """Move a group, to replay or to skip. A Kafka group must have no live members."""
    offsets = await _offsets(call, _topic(call, topic), body.to)
    # Looked up afresh, since finding a time takes turns of the loop.
    found = _find(call, _topic(call, topic), group)
    if isinstance(found, SharedGroup):
        found.topic.require(call.client, Right.READ)
        call.client.namespace.shared_groups.check_change(call.client, found, Right.READ)
        found.reset(offsets)
    else:
        call.client.namespace.groups.reset(call.client, group, topic, offsets)
    return group_view(_find(call, _topic(call, topic), group))


@route("POST /v1/topics/{topic}/groups/{group}/reset/preview")
async def preview_reset(call: Call, topic: str, group: str, body: Reset) -> ResetPreview:
    """Count what a reset would skip and repeat, and change nothing."""
    offsets = await _offsets(call, _topic(call, topic), body.to)
    found, first = _find(call, _topic(call, topic), group), edge(_topic(call, topic), latest=False)
    if isinstance(found, SharedGroup):
        cursors = (each for reader in found.readers.values() for each in reader.partitions)
        places = [(each.index, each.floor, each.backlog) for each in cursors]
    else:
        places = [(each.partition, each.committed, each.lag) for each in found.lags]
    steps = [
        min(offsets[index] - max(offset, first[index]), backlog)
        for index, offset, backlog in places
        if index in offsets
    ]
    return ResetPreview(sum(max(0, each) for each in steps), sum(max(0, -each) for each in steps))


async def _offsets(call: Call, topic: Topic, to: str | dict[int, int]) -> dict[int, int]:
    if to in ("earliest", "latest"):
        return edge(topic, latest=to == "latest")
    if isinstance(to, str):
        time = read_time("to", to, "earliest, latest, offsets by partition or an ISO 8601 time")
        return await call.task(offsets_at(topic, time))
    first, last = edge(topic, latest=False), edge(topic, latest=True)
    if not to or not to.keys() <= first.keys():
        raise invalid("to", f"to must name partitions from 0 to {len(first) - 1}")
    return {index: max(first[index], min(offset, last[index])) for index, offset in to.items()}
