"""Tells a client for how long its quotas will hold it back (KIP-219)."""

from typing import Any, Final

from broker.access import CONSUME_QUOTA, MUTATIONS, PUBLISH_QUOTA, REQUEST_TIME, Allowance

# The quotas that each response reports. A user's producers do not slow their consumers.
_ALWAYS: Final = (REQUEST_TIME, MUTATIONS)
_REPORTED: Final = {
    "ProduceResponse": (PUBLISH_QUOTA, *_ALWAYS),
    "FetchResponse": (CONSUME_QUOTA, *_ALWAYS),
    "ShareFetchResponse": (CONSUME_QUOTA, *_ALWAYS),
}


def report_throttle(response: Any, allowance: Allowance) -> None:
    if hasattr(response, "throttle_time_ms"):
        quotas = _REPORTED.get(type(response).__name__, _ALWAYS)
        response.throttle_time_ms = allowance.wait_ms(quotas)
