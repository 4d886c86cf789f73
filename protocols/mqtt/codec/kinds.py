"""The protocol versions and the packet types."""

from typing import Final

V31: Final = 3
V311: Final = 4
V5: Final = 5

# Each type is given as its whole first byte, reserved flags included.
CONNECT: Final = 0x10
CONNACK: Final = 0x20
PUBLISH: Final = 0x30
PUBACK: Final = 0x40
PUBREC: Final = 0x50
PUBREL: Final = 0x62
PUBCOMP: Final = 0x70
SUBSCRIBE: Final = 0x82
SUBACK: Final = 0x90
UNSUBSCRIBE: Final = 0xA2
UNSUBACK: Final = 0xB0
PINGREQ: Final = 0xC0
PINGRESP: Final = 0xD0
DISCONNECT: Final = 0xE0
AUTH: Final = 0xF0
WILL: Final = 0x00  # not a packet: the other place where properties stand

# The flags of a PUBLISH.
RETAIN: Final = 0x01
QOS_BITS: Final = 0x06
DUP: Final = 0x08


def without_flags(first: int) -> int:
    """The type of a 3.1 packet. That version has no reserved flags, and marks a repeat as DUP."""
    kind = first & 0xF0
    return kind | 0x02 if kind | 0x02 in (PUBREL, SUBSCRIBE, UNSUBSCRIBE) else kind
