"""The decoders that adapters register, by which the core reads encodings that it does not know."""

from collections.abc import Callable, Mapping
from typing import Final

import msgspec

from broker.messages.message import Message

# The encodings of one message. These numbers are stored.
NEUTRAL: Final = 0
AMQP: Final = 2
MQTT3: Final = 3
MQTT5: Final = 4
MQTT_ENCODINGS: Final = (MQTT3, MQTT5)

# The encodings of an entry. These numbers are stored.
PACKED: Final = 0
KAFKA_BATCH: Final = 1
MARKER: Final = 2

decoders: Final[dict[int, Callable[[bytes], Message]]] = {
    NEUTRAL: msgspec.msgpack.Decoder(Message).decode
}
"""For each message encoding, the function that gives the neutral form of a message."""

key_readers: Final[dict[int, Callable[[bytes], bytes | None]]] = {}
"""For the encodings in which that is cheaper than decoding, a function that reads the key."""

property_readers: Final[dict[int, Callable[[bytes], Mapping[str, bytes | int]]]] = {}
"""For the encodings with properties that the neutral form lacks, a function that reads those."""

typed_fields: Final[dict[int, Callable[[bytes], Mapping[str, object]]]] = {}
"""For the encodings with typed headers, a function that reads those for exchanges.

Text is `str`. The properties that can be hashed stand beside them under `PROPERTY + name`.
"""
PROPERTY: Final = "\0"
