"""What a rule can allow or deny, and the kinds of thing that it is about."""

from enum import IntEnum
from typing import Final

QUEUE: Final = "queue"
TOPIC: Final = "topic"
EXCHANGE: Final = "exchange"
SUBJECT: Final = "subject"
GROUP: Final = "group"
TRANSACTIONAL_ID: Final = "transactional id"
SESSION: Final = "session"
CLUSTER: Final = "cluster"  # Kafka's word for the whole namespace; its name is empty


class Right(IntEnum):
    """The bits of a verdict. Each spelling of a rule sets the bits that it means."""

    # Kafka's operations
    READ = 1 << 0
    WRITE = 1 << 1
    CREATE = 1 << 2
    DELETE = 1 << 3
    ALTER = 1 << 4
    DESCRIBE = 1 << 5
    DESCRIBE_CONFIGS = 1 << 6
    ALTER_CONFIGS = 1 << 7
    CLUSTER_ACTION = 1 << 8
    IDEMPOTENT_WRITE = 1 << 9
    MANAGE = CREATE | DELETE | ALTER | ALTER_CONFIGS

    # Actions that the spellings grant by different rights
    SEND = 1 << 10  # publish to a queue or stream by its name: RabbitMQ's `amq.default`
    BIND = 1 << 11  # make it the destination of a binding
    DECLARE = 1 << 12  # declare it again, changing nothing
    SEE_OFFSETS = 1 << 13  # see how far groups have read in a topic
    READ_RECORDS = 1 << 14  # receive the records that a topic publishes on a subject
    LIST = 1 << 15  # list the cluster's ACLs and groups
    OWN = 1 << 16  # use a group or transactional id as its first user
    CLAIM = 1 << 17  # become its first user
    FIND = 1 << 18  # declare it passively


RIGHT_BITS: Final = 19
EVERY_RIGHT: Final = (1 << RIGHT_BITS) - 1
READING: Final[int] = Right.READ | Right.READ_RECORDS
WRITING: Final[int] = Right.WRITE | Right.SEND | Right.BIND
DESCRIBING: Final[int] = Right.DESCRIBE | Right.DESCRIBE_CONFIGS | Right.FIND
OWNING: Final[int] = Right.OWN | Right.CLAIM
ANY_USE: Final[int] = DESCRIBING | Right.DECLARE  # comes with reading, writing or managing
WATCHING: Final[int] = DESCRIBING | Right.SEE_OFFSETS
OPEN_ON_THE_CLUSTER: Final[int] = ANY_USE | Right.IDEMPOTENT_WRITE
# The rights that users know by name.
NAMED_RIGHTS: Final = tuple(each for each in Right if each < Right.SEND)

_VERBS: Final = {
    Right.SEND: "write",
    Right.BIND: "write or manage",
    Right.SEE_OFFSETS: "describe",
    Right.LIST: "describe",
    Right.FIND: "describe",
    Right.DESCRIBE_CONFIGS: "describe the configs of",
    Right.ALTER_CONFIGS: "alter the configs of",
    Right.IDEMPOTENT_WRITE: "write idempotently to",
}


def verb(right: Right) -> str:
    """How a refusal names a right."""
    return _VERBS.get(right, right.name.lower())
