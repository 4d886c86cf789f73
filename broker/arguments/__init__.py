"""RabbitMQ's arguments of queues, streams and exchanges, as declared, imported and exported."""

from broker.arguments.exchanges import DELAYED, DELAYED_TYPE, exchange_arguments, read_exchange
from broker.arguments.queues import (
    CLASSIC,
    POLICY_FIELDS,
    QUEUE_TYPE,
    QUORUM,
    QUORUM_DELIVERY_LIMIT,
    STREAM,
    UNDEFINED,
    queue_arguments,
    read_policy,
    read_queue_type,
)
from broker.arguments.reader import MAX_TTL_MS, ArgumentReader, recorded
from broker.arguments.streams import INTERVAL_RULE, MAX_BYTES, STREAM_ONLY, interval_ms, read_stream
