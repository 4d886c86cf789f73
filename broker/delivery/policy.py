"""The settings of a queue or a shared group. They are stored under these names."""

from typing import Final

import msgspec

from broker.errors import Invalid
from broker.messages import MAX_DELAY_MS

EXCLUSIVE: Final = "exclusive"
DROP_HEAD: Final = "drop-head"
REJECT_PUBLISH: Final = "reject-publish"
REJECT_PUBLISH_DLX: Final = "reject-publish-dlx"

_CHOICES: Final = {
    "access": ("non-exclusive", EXCLUSIVE),
    "overflow": (DROP_HEAD, REJECT_PUBLISH, REJECT_PUBLISH_DLX),
    "redeliver_to": ("any", "same"),
}
_MOST: Final = 2**63 - 1
_RANGES: Final = {
    "max_consumers": (1, _MOST),
    "max_bytes": (0, _MOST),
    "max_messages": (0, _MOST),
    "max_redeliveries": (0, _MOST),
    "redelivery_delay_ms": (0, MAX_DELAY_MS),
    "redelivery_backoff": (1, 1000),
    "ack_timeout_ms": (1, MAX_DELAY_MS),
    "ttl_ms": (0, MAX_DELAY_MS),
    "expires_ms": (1, MAX_DELAY_MS),
    "max_priority": (0, 255),
}


class Policy(msgspec.Struct, frozen=True, omit_defaults=True):
    """None means no limit."""

    access: str = "non-exclusive"
    max_consumers: int | None = None
    max_bytes: int | None = None
    max_messages: int | None = None
    overflow: str = DROP_HEAD
    max_redeliveries: int | None = None
    redelivery_delay_ms: int = 0
    redelivery_backoff: float = 1.0
    redeliver_to: str = "any"
    ack_timeout_ms: int | None = None
    ttl_ms: int | None = None
    dead_message_queue: str | None = None
    respect_dmq_eligible: bool = True
    dead_letter_exchange: str | None = None
    dead_letter_key: str | None = None
    max_priority: int = 0
    expires_ms: int | None = None  # an unused queue is deleted after this

    def check(self) -> None:
        """Raises `Invalid`, whose `name` is the field at fault."""
        for field, choices in _CHOICES.items():
            if getattr(self, field) not in choices:
                raise self._wrong(field, "one of " + ", ".join(choices))
        for field, (least, most) in _RANGES.items():
            value = getattr(self, field)
            if value is not None and not least <= value <= most:
                raise self._wrong(field, f"from {least} to {most}")
        if self.dead_message_queue is not None and self.dead_letter_exchange is not None:
            raise self._wrong("dead_message_queue", "left out when there is a dead-letter exchange")
        if self.dead_letter_key is not None and self.dead_letter_exchange is None:
            raise self._wrong("dead_letter_key", "left out when there is no dead-letter exchange")

    def retry_delay(self, deliveries: int) -> int:
        """The redelivery delay of a message that has failed this many deliveries."""
        if not self.redelivery_delay_ms:
            return 0
        try:
            delay = self.redelivery_delay_ms * self.redelivery_backoff ** (deliveries - 1)
        except OverflowError:
            return MAX_DELAY_MS
        return int(min(delay, MAX_DELAY_MS))

    def _wrong(self, field: str, rule: str) -> Invalid:
        return Invalid(f"{field} is {getattr(self, field)!r}; it must be {rule}", "setting", field)
