"""What is stored about sessions, and under which keys. Each key goes on with a queue's id."""

from typing import Final

import msgspec

from broker.delivery import Policy
from broker.messages import MQTT_SPELLING, SubscriptionOptions

SESSION: Final = "session"
SUBSCRIPTION: Final = "session-subscription"  # then the SHA-256 of its text
RECEIPT: Final = "session-receipt"  # then the id of a QoS 2 publish that is not yet released
WILL: Final = "will"
SHARE: Final = "share"


class StoredSession(msgspec.Struct, frozen=True):
    name: str  # the client id
    owner: str
    policy: Policy  # of its backlog
    expiry_ms: int | None  # how long it lasts without a connection; None is for ever
    left_at: int | None = None  # None while it is connected
    key: str = ""  # the `Caller.key` of its last connection, whose rights its subscriptions have


class Subscription(msgspec.Struct, frozen=True, omit_defaults=True):
    """To a pattern, to a pattern that a `group` shares, or to a named `queue`."""

    text: str  # as its client wrote it, which tells it from the session's others
    options: SubscriptionOptions = msgspec.field(name="terms")
    pattern: str = ""
    spelling: str = MQTT_SPELLING
    group: str = ""
    queue: str = ""
    no_local: bool = False
    owed_from: bytes | None = None  # the key of the first retained message that it has yet to get


class StoredWill(msgspec.Struct, frozen=True):
    owner: str = msgspec.field(name="author")
    delay_ms: int
    message: bytes  # one packed row


class StoredShare(msgspec.Struct, frozen=True):
    text: str
    policy: Policy
