"""Version 5's reason codes, and the error that carries one."""

from typing import Final

SUCCESS: Final = 0x00
NO_MATCHING_SUBSCRIBERS: Final = 0x10
NO_SUBSCRIPTION_EXISTED: Final = 0x11
FAILURE: Final = 0x80  # "unspecified error"; every code from here up is a failure
MALFORMED_PACKET: Final = 0x81
PROTOCOL_ERROR: Final = 0x82
IMPLEMENTATION_ERROR: Final = 0x83
UNSUPPORTED_VERSION: Final = 0x84
INVALID_CLIENT_ID: Final = 0x85
BAD_CREDENTIALS: Final = 0x86
NOT_AUTHORIZED: Final = 0x87
SERVER_UNAVAILABLE: Final = 0x88
SHUTTING_DOWN: Final = 0x8B
BAD_AUTHENTICATION_METHOD: Final = 0x8C
KEEP_ALIVE_TIMEOUT: Final = 0x8D
SESSION_TAKEN_OVER: Final = 0x8E
INVALID_FILTER: Final = 0x8F
INVALID_TOPIC: Final = 0x90
PACKET_ID_NOT_FOUND: Final = 0x92
RECEIVE_MAXIMUM_EXCEEDED: Final = 0x93
INVALID_TOPIC_ALIAS: Final = 0x94
PACKET_TOO_LARGE: Final = 0x95
QUOTA_EXCEEDED: Final = 0x97
ADMINISTRATIVE_ACTION: Final = 0x98
INVALID_PAYLOAD_FORMAT: Final = 0x99
MAXIMUM_CONNECT_TIME: Final = 0xA0

# CONNACK return codes before version 5. Any other refusal closes in silence [MQTT-3.2.2-6].
OLD_CONNECT_CODES: Final = {
    SUCCESS: 0,
    UNSUPPORTED_VERSION: 1,
    INVALID_CLIENT_ID: 2,
    SERVER_UNAVAILABLE: 3,
    QUOTA_EXCEEDED: 3,
    BAD_CREDENTIALS: 4,
    NOT_AUTHORIZED: 5,
}


class ProtocolError(Exception):
    """Something a client did that ends its connection."""

    def __init__(self, reason: int, text: str) -> None:
        super().__init__(text)
        self.reason = reason


def malformed(text: str) -> ProtocolError:
    return ProtocolError(MALFORMED_PACKET, text)


def forbidden(text: str) -> ProtocolError:
    return ProtocolError(PROTOCOL_ERROR, text)


def too_large(what_has: str, size: int, limit: int, setting: str) -> ProtocolError:
    text = f"{what_has} {size} bytes, more than the limit of {limit} ({setting})"
    return ProtocolError(PACKET_TOO_LARGE, text)
