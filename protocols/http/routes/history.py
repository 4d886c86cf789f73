"""The last hour of a namespace's rates and backlog."""

from itertools import pairwise

from msgspec import Struct

from broker.messages import PROTOCOLS
from broker.node import KEPT_MS, SAMPLE_MS
from broker.settings import SECOND
from broker.time import date_of
from protocols.http.call import Call
from protocols.http.operation import MONITORING, Routes

route = Routes(MONITORING)


class SampleView(Struct):
    """By protocol: messages a second since the sample before, and the backlog at `time`.

    The backlog is the whole namespace's, so it is null for a user who is no admin.
    """

    time: int
    published: dict[str, float]
    delivered: dict[str, float]
    backlog: dict[str, int] | None


class HistoryView(Struct):
    """Samples are taken every `interval_ms`. Of an unchanging run, only the ends are listed."""

    interval_ms: int
    samples: list[SampleView]


@route("GET /v1/history")
async def get_history(call: Call) -> HistoryView:
    """Rates and backlog over the last hour, or since this node began to serve the namespace."""
    oldest, views = call.node.clock.now() - KEPT_MS, []
    for before, after in pairwise(call.client.namespace.history.samples):
        seconds = max(after.time - before.time, 1) / SECOND
        published = _rates(before.published, after.published, seconds)
        delivered = _rates(before.delivered, after.delivered, seconds)
        backlog = dict(zip(PROTOCOLS, after.backlog, strict=True)) if call.user.admin else None
        views.append(SampleView(date_of(max(after.time, oldest)), published, delivered, backlog))
    return HistoryView(SAMPLE_MS, views)


def _rates(before: tuple[int, ...], after: tuple[int, ...], seconds: float) -> dict[str, float]:
    totals = zip(PROTOCOLS, before, after, strict=True)
    return {protocol: round((now - then) / seconds, 2) for protocol, then, now in totals}
