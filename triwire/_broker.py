"""A running test broker: its addresses, and the test kit's controls, which go over REST."""

from __future__ import annotations

import json
import warnings
from base64 import b64decode
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, Final, Literal, Self
from urllib.parse import urlencode, urlsplit

Protocol = Literal["kafka", "amqp", "mqtt", "http"]
FaultKind = Literal["refuse", "lose_ack", "duplicate", "latency"]

ANSWER_SECONDS: Final = 120
SHOWN: Final = 20  # messages and events, in the text of a failure
SHOWN_BYTES: Final = 80


class ControlError(RuntimeError):
    """The broker refused a control, or could not be reached. The message says why."""


class NotPublished(AssertionError, TimeoutError):
    """Too few messages came in time. The message shows what happened instead."""


@dataclass(frozen=True, kw_only=True)
class Message:
    """A message that a client published. Keys and headers that are not UTF-8 are escaped.

    `value.encode(errors="surrogateescape")` gives their bytes.
    """

    subject: str
    body: bytes
    key: str | None
    headers: dict[str, str]
    protocol: Protocol
    exchange: str
    routing_key: str
    content_type: str | None
    correlation_id: str | None
    reply_to: str | None
    namespace: str
    properties: dict[str, str | int | bool]  # its protocol's own, such as `delivery_mode` or `qos`
    tombstone: bool

    def json(self) -> Any:
        """The body, parsed as JSON."""
        return json.loads(self.body)


@dataclass(frozen=True)
class Fault:
    """A fault that is in force. It ends with its `with` block, if its `times` last that long."""

    id: int
    _broker: Broker = field(repr=False)

    def remove(self) -> None:
        """End it, unless it is used up or a reset has ended it."""
        if any(each["id"] == self.id for each in self._broker._call("GET", "faults")["items"]):
            self._broker._call("DELETE", f"faults/{self.id}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


# The `testing_key` of each broker that this process runs, by its HTTP URL.
KEYS: Final[dict[str, str]] = {}


@dataclass(frozen=True, kw_only=True)
class Broker:
    """The addresses at which a running broker listens, and the controls of its test kit."""

    kafka: str
    amqp_url: str
    amqp_port: int
    mqtt_host: str
    mqtt_port: int
    http_url: str

    def published(self, pattern: str = ">", count: int = 0, timeout: float = 5) -> list[Message]:
        """What clients have published on subjects that match, in order. It consumes nothing.

        It waits until there are at least `count`, and fails after `timeout` seconds.
        """
        __tracebackhide__ = True
        answer = self._published(pattern, count, timeout)
        messages = [_message(each) for each in answer["messages"]]
        if answer["forgotten"]:
            text = f"the broker had no room to remember its first {answer['forgotten']} message(s)"
            warnings.warn(text, RuntimeWarning, stacklevel=2)
        if len(messages) < count:
            raise NotPublished(self._shortfall(pattern, count, timeout, len(messages)))
        if not messages and any(each in pattern for each in ".#+"):
            self._warn_of_spelling(pattern)
        return messages

    def advance(self, seconds: float | timedelta) -> None:
        """Move time on for messages, and return once all that fell due has happened."""
        total = seconds.total_seconds() if isinstance(seconds, timedelta) else seconds
        if not 0 <= total < float("inf"):
            raise ValueError(f"time moves only forward, and by a finite amount, not by {seconds}")
        self._call("POST", "clock", {"advance_ms": round(total * 1000)})

    def fault(
        self,
        kind: FaultKind,
        protocol: Protocol | None = None,
        match: str = ">",
        times: int | None = None,
        **more: int | str,
    ) -> Fault:
        """Inject a fault from now, for `times` messages on subjects that `match`.

        `latency` needs `ms`. `refuse` may have `error`, the name of the error that Kafka gives.
        """
        fields = {"kind": kind, "protocol": protocol, "match": match, "times": times, **more}
        return Fault(self._call("POST", "faults", fields)["id"], self)

    def disconnect(self, protocol: Protocol | None = None) -> None:
        """Cut off the clients of one protocol, or of all, as a network failure would."""
        self._call("POST", "disconnect", {"protocol": protocol})

    def rebalance(self, group: str) -> None:
        """Make the members of a Kafka group give up their partitions and be assigned afresh."""
        self._call("POST", "rebalance", {"group": group})

    def restart(self) -> None:
        """Crash and start again, on the same ports. Only what is durable remains."""
        self._call("POST", "restart")

    def reset(self) -> None:
        """Erase everything, and be as newly started, on the same ports."""
        self._call("POST", "reset")

    def _published(self, pattern: str, count: int, timeout: float) -> Any:
        query = urlencode({"pattern": pattern, "count": count, "timeout": timeout})
        return self._call("GET", f"published?{query}", wait=timeout)

    def _warn_of_spelling(self, pattern: str) -> None:
        """A test that expects nothing would pass, although what it meant has been published."""
        meant = pattern.translate(str.maketrans(".#+", "/>*"))
        if self._published(meant, 0, 0)["messages"]:
            text = f"nothing matches {pattern!r}, but some messages match {meant!r}"
            warnings.warn(text, RuntimeWarning, stacklevel=3)

    def _shortfall(self, pattern: str, count: int, timeout: float, found: int) -> str:
        everything = [_message(each) for each in self._published(">", 0, 0)["messages"]]
        lines = [f"expected {count} message(s) on {pattern!r} within {timeout} s, but got {found}"]
        if "." in pattern or "#" in pattern or "+" in pattern:
            lines.append(
                "A pattern has slashes, even for a routing key, and the wildcards * and >."
            )
        shown = [f"  {m.protocol:5} {m.subject!r} {m.body[:SHOWN_BYTES]!r}" for m in everything]
        lines += _last("published", shown) or ["Nothing was published."]
        return "\n".join([*lines, *_last("trace events", self._trace())])

    def _trace(self) -> list[str]:
        """The latest trace events, in words."""
        events = self._call("GET", "events")["events"]
        return [
            f"  {each['message'][:8]} {each['event']:9} {each.get('subject', '')!r}: {each['why']}"
            for each in events
        ]

    def _call(self, method: str, path: str, body: object = None, wait: float = 0) -> Any:
        __tracebackhide__ = True
        from http.client import HTTPConnection, HTTPException  # most of the time to import this

        url, request = urlsplit(self.http_url), f"{method} /v1/testing/{path.partition('?')[0]}"
        headers = {"Content-Type": "application/json"}
        if key := KEYS.get(self.http_url):
            headers["Authorization"] = f"Bearer {key}"
        connection = HTTPConnection(url.netloc, timeout=ANSWER_SECONDS + max(0, wait))
        try:
            data = None if body is None else json.dumps(body)
            connection.request(method, f"/v1/testing/{path}", data, headers)
            response = connection.getresponse()
            answer = json.loads(response.read() or b"null")
        except (OSError, HTTPException, ValueError) as error:
            raise ControlError(f"{request} got no answer from {self.http_url}: {error}") from None
        finally:
            connection.close()
        if response.status >= 400:
            raise ControlError(f"{request}: {answer['detail']}")
        return answer


def _message(shown: dict[str, Any]) -> Message:
    fields = {name: shown.get(name) for name in Message.__dataclass_fields__}
    text = shown.get("body")
    fields["body"] = b64decode(shown["body_base64"]) if text is None else text.encode()
    if "key_base64" in shown:
        fields["key"] = _escaped(shown["key_base64"])
    for header in shown["header_list"]:
        if "value_base64" in header:
            shown["headers"].setdefault(header["name"], _escaped(header["value_base64"]))
    return Message(**fields)  # type: ignore[arg-type]


def _escaped(base64: str) -> str:
    return b64decode(base64).decode(errors="surrogateescape")


def _last(what: str, lines: Sequence[str]) -> list[str]:
    return [f"The last {min(SHOWN, len(lines))} {what}:", *lines[-SHOWN:]] if lines else []
