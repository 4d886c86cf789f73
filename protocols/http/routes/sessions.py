"""MQTT's sessions and retained messages."""

from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from broker.access import SUBJECT, Right
from broker.messages import PLAIN, Item, mesh_pattern
from broker.retained import RetainedBatch, Selection
from broker.sessions import Session
from broker.settings import MB
from broker.time import date_of
from protocols.http.call import Call
from protocols.http.declarations import Text
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page
from protocols.http.problems import about, invalid
from protocols.http.translation import Shown, show

route = Routes("MQTT")

# A page of retained messages ends early once it has so many bytes, or has taken so many reads.
PAGE_BYTES: Final = 4 * MB
PAGE_READS: Final = 400


class SubscriptionView(Struct):
    filter: str
    qos: int


class SessionView(Struct):
    """`name` is the client id. With a null `expiry_ms` it lasts for ever without a connection."""

    name: str
    user: str
    connected: bool
    expiry_ms: int | None
    expires_at: int | None
    has_will: bool
    ready: int
    ready_bytes: int
    unacked: int
    subscriptions: list[SubscriptionView]
    backlog: int
    will_subject: str | None


class Ending(Struct):
    will: Literal["publish", "discard"] = "publish"


class RetainedQuery(Struct):
    pattern: Text = ">"
    after: Annotated[str, Meta(description="The `next` of the page before.")] = ""
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100


class RetainedPage(Struct):
    """Retained messages, in order of subject. `next` is null on the last page.

    `clearable` has the subjects, of these, that the user may clear.
    """

    messages: list[Shown]
    next: str | None
    clearable: list[str]


class Subject(Struct):
    subject: Text


def _view(session: Session) -> SessionView:
    subscriptions = session.subscriptions.by_text.items()
    return SessionView(
        session.name,
        session.owner,
        session.inflight is not None,
        session.record.expiry_ms,
        None if session.expires_at is None else date_of(session.expires_at),
        session.will is not None,
        session.queue.ready,
        session.queue.ready_bytes,
        session.queue.unacked,
        [SubscriptionView(text, held.record.options.qos) for text, held in subscriptions],
        session.queue.held,
        None if session.will is None else session.will.subject,
    )


@route("GET /v1/sessions")
async def list_sessions(call: Call, query: Listing) -> Page[SessionView]:
    """List MQTT sessions, connected or not. `search` looks in the client id, user and filters."""
    return await page(
        call,
        call.client.namespace.sessions.visible(call.client),
        query,
        lambda each: each.name,
        _view,
        also=lambda each: " ".join([each.owner, *each.subscriptions.by_text]),
    )


@route("DELETE /v1/sessions/{client_id}", audited=True)
async def delete_session(call: Call, client_id: str, query: Ending) -> None:
    """End a session, with its backlog and its connection. Its will is published by default."""
    call.client.namespace.sessions.delete(call.client, client_id, query.will == "publish")


@route("GET /v1/retained")
async def list_retained(call: Call, query: RetainedQuery) -> RetainedPage:
    """List the retained messages that match a pattern."""
    pattern = mesh_pattern(query.pattern)
    with about("pattern"):
        call.client.namespace.router.check_subscriber(call.client, pattern)
    selection = Selection(call.client.permissions, pattern, [])
    try:
        key: bytes | None = max(selection.start, bytes.fromhex(query.after))
    except ValueError:
        raise invalid("after", "after must be the `next` of an earlier page") from None
    items: list[Item] = []
    async with call.browsers:
        for _ in range(PAGE_READS):
            size = sum(item.envelope.size for item in items)
            if key is None or len(items) >= query.limit or size >= PAGE_BYTES:
                break
            found = await _read(call, selection, key, query.limit - len(items))
            items += [Item(0, envelope, PLAIN) for envelope in found.messages]
            key = found.following
        await call.browsed(items)
    subjects = (item.envelope.address.subject for item in items)
    clearable = [each for each in subjects if call.client.may(Right.WRITE, SUBJECT, each)]
    shown = [show(item, Shown) for item in items]
    return RetainedPage(shown, None if key is None else key.hex(), clearable)


@route("DELETE /v1/retained", audited=True)
async def delete_retained(call: Call, query: Subject) -> None:
    """Clear a subject's retained message, if it has one. Its subscribers are not told."""
    call.client.namespace.retained.delete(call.client, query.subject)


async def _read(call: Call, selection: Selection, key: bytes, most: int) -> RetainedBatch:
    store = call.client.namespace.retained
    return await call.wait(lambda done: store.read(selection, key, most, done))
