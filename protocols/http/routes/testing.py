"""The test kit. These routes exist only with the setting `testing`, and are for admins."""

import asyncio
from contextlib import suppress
from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from broker.messages import MAX_DELAY_MS, PLAIN, Item, check_depth, mesh_pattern
from broker.settings import HOUR
from broker.testing import LATENCY, REFUSE, Fault, Publication
from broker.tracing import Line, matches
from protocols.http.call import Call
from protocols.http.controls import Controls
from protocols.http.declarations import Count, Fields, Text
from protocols.http.operation import TESTING, Routes
from protocols.http.problems import about, invalid
from protocols.http.translation import Shown, show

route = Routes(TESTING)

RETRIED_ERROR: Final = "NOT_ENOUGH_REPLICAS"  # every Kafka client tries again after this one

ProtocolName = Literal["kafka", "amqp", "mqtt", "http"]


class Wanted(Struct):
    pattern: Text = ">"
    count: Annotated[Count, Meta(description="Wait until so many match.")] = 0
    timeout: Annotated[float, Meta(ge=0, le=3600, description="The most seconds to wait.")] = 5


class PublishedMessage(Shown, kw_only=True):
    """A message as its client published it. A routing key is the `subject`, dots as slashes."""

    protocol: str
    namespace: str


class PublishedMessages(Struct):
    """`forgotten` counts the oldest messages, of any subject, for which there was no room."""

    messages: list[PublishedMessage]
    forgotten: int


class RecentEvents(Struct):
    events: list[Line]


class Advance(Fields):
    advance_ms: Annotated[int, Meta(ge=0, le=MAX_DELAY_MS)]


class FaultFields(Fields, kw_only=True):
    """`match` is a pattern over subjects. It lasts for `times` messages, or until it is deleted.

    `ms` goes with `latency`, and `error`, the name of a Kafka error, with `refuse`.
    """

    kind: Literal["refuse", "lose_ack", "duplicate", "latency"]
    protocol: ProtocolName | None = None
    match: Text = ">"
    times: Annotated[int, Meta(ge=1, le=2**31)] | None = None
    ms: Annotated[int, Meta(ge=0, le=HOUR)] | None = None
    error: Text | None = None


class FaultView(Struct):
    """`hits` counts the messages that have met it."""

    id: int
    kind: str
    protocol: str | None
    match: str
    times: int | None
    hits: int
    ms: int | None
    error: str | None


class FaultList(Struct):
    items: list[FaultView]
    total: int


class Disconnection(Fields):
    protocol: ProtocolName | None = None


class Disconnected(Struct):
    disconnected: int


class Rebalance(Fields):
    group: Text


class Reset(Fields):
    """With `shake_off`, a listener that took a free port takes another if it has cut off clients.

    REST clients do not count, and those of MQTT over WebSocket do.
    """

    shake_off: bool = False


class Listeners(Struct):
    listeners: dict[str, str]


@route("GET /v1/testing/published")
async def list_published(call: Call, query: Wanted) -> PublishedMessages:
    """List what clients have published, in order, in any namespace. It consumes nothing.

    If the wait for `count` runs out, the answer has those that there are.
    """
    controls = await _controls(call)
    log, patterns = controls.kit.published, [mesh_pattern(query.pattern)]
    with about("pattern"):
        check_depth(query.pattern, call.node.settings.max_subject_levels)
    found: list[Publication] = []
    verdicts: dict[str, bool] = {}
    total, enough = 0, asyncio.Event()

    def consider(publication: Publication) -> None:
        nonlocal total
        subject = publication.address.subject
        if subject not in verdicts:
            verdicts[subject] = matches(patterns, subject)
        if verdicts[subject]:
            found.append(publication)
            total += publication.messages
            if total >= query.count:
                enough.set()

    forgotten = log.forgotten
    for publication in log.publications:
        consider(publication)
    log.listeners[consider] = None
    try:
        with suppress(TimeoutError):
            async with asyncio.timeout(query.timeout):
                if total < query.count:
                    await enough.wait()
    finally:
        del log.listeners[consider]
    shown = (_shown(each, Item(0, one, PLAIN)) for each in found for one in each.envelopes())
    return PublishedMessages(await call.each(shown), forgotten)


@route("GET /v1/testing/events")
async def list_recent_events(call: Call) -> RecentEvents:
    """List the last 100 trace events."""
    controls = await _controls(call)
    return RecentEvents(controls.kit.recent())


@route("POST /v1/testing/clock")
async def advance_clock(call: Call, body: Advance) -> None:
    """Move time on for messages, and answer once all that fell due has happened."""
    controls = await _controls(call)
    await controls.advance(body.advance_ms)


@route("POST /v1/testing/faults")
async def add_fault(call: Call, body: FaultFields) -> FaultView:
    """Inject a fault."""
    controls = await _controls(call)
    if (body.ms is None) == (body.kind == LATENCY):
        raise invalid("ms", "a latency fault needs ms, and no other kind takes it")
    if body.error is not None and (body.kind != REFUSE or body.protocol not in (None, "kafka")):
        raise invalid("error", "error goes only with a refuse fault that Kafka clients can meet")
    with about("match"):
        check_depth(body.match, call.node.settings.max_subject_levels)
    fault = Fault(body.kind, body.protocol, body.match, body.times)
    fault.ms = body.ms or 0
    if body.kind == REFUSE:
        fault.error = RETRIED_ERROR if body.error is None else body.error.upper()
        with about("error"):
            controls.check_error(fault.error)
    controls.kit.faults.add(fault)
    return _view(fault)


@route("GET /v1/testing/faults")
async def list_faults(call: Call) -> FaultList:
    """List the faults that are not yet used up."""
    controls = await _controls(call)
    views = [_view(fault) for fault in controls.kit.faults.by_id.values()]
    return FaultList(views, len(views))


@route("DELETE /v1/testing/faults")
async def delete_faults(call: Call) -> None:
    """End every fault."""
    controls = await _controls(call)
    controls.kit.faults.by_id.clear()


@route("DELETE /v1/testing/faults/{id}")
async def delete_fault(call: Call, id: str) -> None:
    """End one fault."""
    controls = await _controls(call)
    faults = controls.kit.faults
    if not (id.isascii() and id.isdigit() and len(id) < 20):
        raise invalid("id", f"a fault's id is a number, not {id!r}")
    faults.remove(int(id))


@route("POST /v1/testing/disconnect")
async def disconnect_clients(call: Call, body: Disconnection) -> Disconnected:
    """Cut the connections of one protocol, or of all, as a network failure would."""
    controls = await _controls(call)
    return Disconnected(controls.disconnect(_transport(call), body.protocol))


@route("POST /v1/testing/rebalance")
async def rebalance_group(call: Call, body: Rebalance) -> None:
    """Make the members of a Kafka group give up their partitions, and be assigned some afresh."""
    await _controls(call)
    call.client.namespace.groups.find(call.client, body.group).rebalance()


@route("POST /v1/testing/restart")
async def restart_broker(call: Call) -> None:
    """Crash, and start again on the same ports with only what is durable."""
    controls = await _controls(call)
    await controls.restart(_transport(call))


@route("POST /v1/testing/reset")
async def reset_broker(call: Call, body: Reset) -> Listeners:
    """Erase everything, the data directory included, and be as newly started."""
    return Listeners(await _admitted(call).reset(_transport(call), body.shake_off))


async def _controls(call: Call) -> Controls:
    """Admit an admin, once the broker has handled what clients sent before this request."""
    controls = _admitted(call)
    await controls.read_input()
    return controls


def _admitted(call: Call) -> Controls:
    if not call.user.admin or call.controls is None:
        text = f"the test kit is for admins, and user {call.user.name!r} is not one"
        raise call.denied(text, "use", "test kit")
    return call.controls


def _transport(call: Call) -> asyncio.Transport:
    assert call.socket is not None
    return call.socket.transport


def _shown(publication: Publication, item: Item) -> PublishedMessage:
    protocol, namespace = publication.protocol, publication.namespace
    message = show(item, PublishedMessage, protocol=protocol, namespace=namespace)
    message.subject = publication.address.subject
    return message


def _view(fault: Fault) -> FaultView:
    ms = fault.ms if fault.kind == LATENCY else None
    return FaultView(
        fault.id,
        fault.kind,
        fault.protocol,
        fault.pattern.text,
        fault.times,
        fault.hits,
        ms,
        fault.error or None,
    )
