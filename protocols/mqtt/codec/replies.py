"""Writers for the packets that the broker sends, PUBLISH aside."""

from typing import Final

from protocols.mqtt.codec.fields import MAX_VARINT, as_string, byte, packet, short
from protocols.mqtt.codec.kinds import (
    CONNACK,
    DISCONNECT,
    PINGRESP,
    SUBACK,
    UNSUBACK,
    V5,
    V31,
)
from protocols.mqtt.codec.properties import (
    REASON_STRING,
    Item,
    with_length,
    write_properties,
    write_property,
)
from protocols.mqtt.codec.reasons import FAILURE, OLD_CONNECT_CODES

PONG: Final = packet(PINGRESP, b"")
LARGEST_PACKET: Final = MAX_VARINT + 5
_LONGEST_REASON: Final = 1000  # characters; a reason may quote a name of 64 KB


class Dialect:
    """What one client can read: its version, and the limits that it stated on connecting."""

    def __init__(self, version: int, bridge: bool = False) -> None:
        self.version = version
        self.bridge = bridge
        self.max_packet = LARGEST_PACKET
        self.wants_problems = True

    def welcome(self, session_present: bool, properties: list[Item]) -> bytes:
        head = byte(int(session_present and self.version != V31)) + b"\0"
        if self.version == V5:
            head += with_length(write_properties(properties))
        return packet(CONNACK, head)

    def refusal(self, reason: int, text: str) -> bytes:
        """The CONNACK that refuses a client, or nothing if its version has no code for that."""
        if self.version == V5:
            return self._explained(CONNACK, b"\0" + byte(reason), text, b"")
        code = OLD_CONNECT_CODES.get(reason)
        return b"" if code is None else packet(CONNACK, b"\0" + byte(code))

    def disconnect(self, reason: int, text: str) -> bytes:
        """Nothing before version 5, where only clients send one."""
        return self._explained(DISCONNECT, byte(reason), text, b"") if self.version == V5 else b""

    def acknowledgement(self, kind: int, packet_id: int, reason: int, text: str) -> bytes:
        """A PUBACK, PUBREC, PUBREL or PUBCOMP."""
        if self.version != V5 or not reason:
            return packet(kind, short(packet_id))
        head = short(packet_id) + byte(reason)
        if text and self.wants_problems:
            return self._explained(kind, head, text, b"")
        return packet(kind, head)

    def suback(self, packet_id: int, reasons: list[int], text: str) -> bytes:
        if self.version == V5:
            return self._per_filter(SUBACK, packet_id, reasons, text)
        return packet(SUBACK, short(packet_id) + bytes([min(code, FAILURE) for code in reasons]))

    def unsuback(self, packet_id: int, reasons: list[int]) -> bytes:
        if self.version == V5:
            return self._per_filter(UNSUBACK, packet_id, reasons, "")
        return packet(UNSUBACK, short(packet_id))

    def _per_filter(self, kind: int, packet_id: int, reasons: list[int], text: str) -> bytes:
        shown = text if self.wants_problems else ""
        return self._explained(kind, short(packet_id), shown, bytes(reasons))

    def _explained(self, kind: int, head: bytes, text: str, tail: bytes) -> bytes:
        """A packet with its Reason String, unless that would make it too large for the client."""
        if text:
            legal = as_string(text[:_LONGEST_REASON])
            whole = packet(kind, head + with_length(write_property(REASON_STRING, legal)) + tail)
            if len(whole) <= self.max_packet:
                return whole
        return packet(kind, head + b"\0" + tail)
