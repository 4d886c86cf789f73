"""The settings of the HTTP adapter."""

from __future__ import annotations

from dataclasses import dataclass

from broker.settings import HOUR, KB, MB, SECOND, Unit, setting

BYTES = Unit.BYTES
TIME = Unit.MILLISECONDS


@dataclass(frozen=True)
class HttpSettings:
    http_max_message_bytes: int = setting(
        512 * KB, "The messages of one REST request, with their headers.", unit=BYTES, least=1
    )
    http_max_request_bytes: int = setting(
        16 * MB, "The largest body of an HTTP request.", unit=BYTES, least=KB
    )
    http_request_timeout_ms: int = setting(
        60 * SECOND, "Time that the body of an HTTP request has to arrive.", unit=TIME, least=1
    )
    http_max_token_ms: int = setting(
        24 * HOUR, "The longest life of a bearer token.", unit=TIME, least=SECOND
    )
    http_allowed_origins: tuple[str, ...] = setting(
        (), "Web origins, besides the broker's own, whose pages may call it. `*` is all."
    )
    http_allowed_hosts: tuple[str, ...] = setting(
        (), "Host names, besides its own, by which it may be called with no login. `*` is all."
    )
    alarm_backlog: int = setting(
        1_000_000, "A queue or group with more waiting messages raises an alarm. 0 is never."
    )
    alarm_memory_bytes: int = setting(
        0,
        "A process that takes more memory raises an alarm. 0 is 60% of what it may have.",
        unit=BYTES,
    )
