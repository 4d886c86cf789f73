"""The errors of a topic's producers and consumers, under Kafka's names."""

from broker.errors import Conflict, Unavailable


class OffsetOutOfRange(Conflict):
    """The offset is before the partition's start or past its end."""


class OutOfOrderSequenceNumber(Conflict):
    """A producer's batch is neither the next one nor a repeat of a recent one."""


class InvalidProducerEpoch(Conflict):
    """A batch comes from an earlier epoch of its producer."""


class InvalidTxnState(Conflict):
    """The request does not fit the producer's transaction, or its lack of one."""


class PolicyViolation(Conflict):
    """The topic's cleanup policy does not let records be deleted."""


class NotLeaderOrFollower(Unavailable):
    """The partition is on a shard that this node does not serve."""

    @classmethod
    def of(cls, topic: str, index: int) -> "NotLeaderOrFollower":
        return cls(f"this node does not lead partition {index} of the topic", "partition", topic)
