"""RabbitMQ's names for a queue's settings, which AMQP and its definitions files share."""

from __future__ import annotations

from typing import Final

QUEUE_TYPE: Final = "x-queue-type"
SINGLE_ACTIVE_CONSUMER: Final = "x-single-active-consumer"  # true is `access` exclusive
QUORUM_DELIVERY_LIMIT: Final = 20

# Each argument whose value is that of a field of `Policy`.
ARGUMENTS: Final = {
    "x-max-consumers": "max_consumers",
    "x-max-length-bytes": "max_bytes",
    "x-max-length": "max_messages",
    "x-overflow": "overflow",
    "x-delivery-limit": "max_redeliveries",
    "x-redelivery-delay": "redelivery_delay_ms",
    "x-redelivery-backoff": "redelivery_backoff",
    "x-redeliver-to": "redeliver_to",
    "x-ack-timeout": "ack_timeout_ms",
    "x-message-ttl": "ttl_ms",
    "x-dead-message-queue": "dead_message_queue",
    "x-respect-dmq-eligible": "respect_dmq_eligible",
    "x-dead-letter-exchange": "dead_letter_exchange",
    "x-dead-letter-routing-key": "dead_letter_key",
    "x-max-priority": "max_priority",
    "x-expires": "expires_ms",
}
