"""Readers for the packets that a client sends, PUBLISH aside."""

from dataclasses import dataclass
from typing import Final, NamedTuple

from protocols.mqtt.codec.fields import Reader
from protocols.mqtt.codec.kinds import (
    CONNECT,
    DISCONNECT,
    SUBSCRIBE,
    UNSUBSCRIBE,
    V5,
    V31,
    V311,
    WILL,
)
from protocols.mqtt.codec.properties import (
    NO_PROPERTIES,
    SUBSCRIPTION_ID,
    Properties,
    read_properties,
)
from protocols.mqtt.codec.reasons import (
    SUCCESS,
    UNSUPPORTED_VERSION,
    ProtocolError,
    forbidden,
    malformed,
)

_PROTOCOL_NAMES: Final = {V31: b"MQIsdp", V311: b"MQTT", V5: b"MQTT"}
_BRIDGE: Final = 0x80  # set in the protocol level by a Mosquitto bridge with `try_private`

_RESERVED: Final = 0x01
_CLEAN: Final = 0x02
_HAS_WILL: Final = 0x04
_WILL_QOS: Final = 0x18
_WILL_RETAIN: Final = 0x20
_HAS_PASSWORD: Final = 0x40
_HAS_USER: Final = 0x80


@dataclass(frozen=True, slots=True)
class LastWill:
    properties: Properties
    topic: str
    payload: bytes
    qos: int
    retain: bool


@dataclass(frozen=True, slots=True, repr=False)  # no repr: it would show the password
class Connect:
    clean: bool
    keep_alive: int
    properties: Properties
    client_id: str
    will: LastWill | None
    user: str | None
    password: bytes | None


class SubscribeOptions(NamedTuple):
    """One filter of a SUBSCRIBE, with its options."""

    filter: str
    qos: int
    no_local: bool
    retain_as_published: bool
    retain_handling: int
    identifier: int


def read_protocol(reader: Reader) -> tuple[int, bool]:
    """The opening of a CONNECT: its version, and whether it comes from a bridge."""
    name, level = reader.binary(), reader.byte()
    if name not in _PROTOCOL_NAMES.values():
        raise malformed(f"the protocol name {name[:16]!r} is not MQTT")
    version = level & ~_BRIDGE
    if _PROTOCOL_NAMES.get(version) != name:
        raise ProtocolError(UNSUPPORTED_VERSION, f"protocol level {level} is not 3, 4 or 5")
    return version, version != level


def check_connect_header(reader: Reader, version: int) -> None:
    """Hold a CONNECT's fixed header to the rules of the version that the packet has named."""
    if reader.byte() != CONNECT and version != V31:
        raise malformed("a reserved flag of the CONNECT's fixed header is set")
    reader.varint(padded=version != V5)


def read_connect(reader: Reader, version: int) -> Connect:
    """The rest of a CONNECT, after `read_protocol`."""
    flags = reader.byte()
    _check_connect_flags(flags, version)
    keep_alive = reader.short()
    properties = _properties(reader, CONNECT, version)
    client_id = reader.string()
    will = None
    if flags & _HAS_WILL:
        will = LastWill(
            _properties(reader, WILL, version),
            reader.string(),
            reader.binary(),
            qos=(flags & _WILL_QOS) >> 3,
            retain=bool(flags & _WILL_RETAIN),
        )
    # 3.1 lets the packet's length overrule these flags.
    user = _user(reader, version) if flags & _HAS_USER and _follows(reader, version) else None
    password = reader.binary() if flags & _HAS_PASSWORD and _follows(reader, version) else None
    reader.finish()
    return Connect(bool(flags & _CLEAN), keep_alive, properties, client_id, will, user, password)


def _follows(reader: Reader, version: int) -> bool:
    return version != V31 or reader.more()


def _user(reader: Reader, version: int) -> str:
    """3.1 has no rule against any bytes in a user name, so bad ones merely name no user."""
    return reader.binary().decode(errors="replace") if version == V31 else reader.string()


def _check_connect_flags(flags: int, version: int) -> None:
    if flags & _RESERVED and version != V31:
        raise malformed("the reserved connect flag is set")
    if flags & _WILL_QOS == _WILL_QOS:
        raise malformed("the will's QoS is 3")
    if version != V31 and flags & (_WILL_QOS | _WILL_RETAIN) and not flags & _HAS_WILL:
        raise malformed("a will's QoS or retain flag is set, but there is no will")
    if version != V5 and flags & _HAS_PASSWORD and not flags & _HAS_USER:
        raise malformed("there is a password but no user name")


def read_subscribe(reader: Reader, version: int) -> tuple[int, list[SubscribeOptions]]:
    packet_id = _packet_id(reader)
    identifier = _properties(reader, SUBSCRIBE, version).number(SUBSCRIPTION_ID, 0)
    requested: list[SubscribeOptions] = []
    while reader.more():
        text, options = reader.string(), reader.byte()
        if options & (0xC0 if version == V5 else 0xFC):
            raise malformed("a reserved subscription option is set")
        qos, props = options & 3, options >> 4
        if qos == 3 or props == 3:
            raise forbidden("a subscription's QoS or Retain Handling is 3")
        requested.append(
            SubscribeOptions(text, qos, bool(options & 4), bool(options & 8), props, identifier)
        )
    if not requested and version != V31:
        raise forbidden("a SUBSCRIBE names no filter")
    return packet_id, requested


def read_unsubscribe(reader: Reader, version: int) -> tuple[int, list[str]]:
    packet_id = _packet_id(reader)
    _properties(reader, UNSUBSCRIBE, version)
    filters: list[str] = []
    while reader.more():
        filters.append(reader.string())
    if not filters and version != V31:
        raise forbidden("an UNSUBSCRIBE names no filter")
    return packet_id, filters


def read_acknowledgement(reader: Reader, kind: int, version: int) -> tuple[int, int]:
    """The packet id and the reason of a PUBACK, PUBREC, PUBREL or PUBCOMP."""
    return _packet_id(reader), _outcome(reader, kind, version)[0]


def read_disconnect(reader: Reader, version: int) -> tuple[int, Properties]:
    return _outcome(reader, DISCONNECT, version)


def _outcome(reader: Reader, kind: int, version: int) -> tuple[int, Properties]:
    """A reason code and properties, either of which version 5 lets a packet leave off."""
    reason = reader.byte() if version == V5 and reader.more() else SUCCESS
    properties = _properties(reader, kind, version) if reader.more() else NO_PROPERTIES
    reader.finish()
    return reason, properties


def _packet_id(reader: Reader) -> int:
    packet_id = reader.short()
    if not packet_id:
        raise forbidden("a packet identifier is 0")
    return packet_id


def _properties(reader: Reader, place: int, version: int) -> Properties:
    return read_properties(reader, place) if version == V5 else NO_PROPERTIES
