"""Reads the header with which a load balancer names its client: PROXY, versions 1 and 2."""

import re
import struct
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Final, NamedTuple

from broker.errors import Invalid

TEXT_START: Final = b"PROXY "
LONGEST_TEXT: Final = 107
BINARY_START: Final = b"\r\n\r\n\0\r\nQUIT\n"
BINARY_HEAD: Final = 16  # the signature, a command, a family, and the length of the rest
LOCAL: Final = 0x20  # version 2, for the balancer's own connection, such as a health check
PROXY: Final = 0x21
ADDRESSES: Final = {1: struct.Struct(">4s4sHH"), 2: struct.Struct(">16s16sHH")}  # by family
_TEXT: Final = re.compile(rb"PROXY TCP[46] ([\w.:]+) ([\w.:]+) (\d{1,5}) (\d{1,5})\r\n")


class Proxied(NamedTuple):
    """The two ends of the client's connection to the balancer."""

    source: tuple[str, int]
    destination: tuple[str, int]


def header_size(data: bytes) -> int | None:
    """The size of the header that `data` starts with, or None if all of `data` is part of it."""
    if BINARY_START.startswith(data[: len(BINARY_START)]):
        if len(data) < BINARY_HEAD:
            return None
        size = BINARY_HEAD + int.from_bytes(data[BINARY_HEAD - 2 : BINARY_HEAD])
        return size if size <= len(data) else None
    if not TEXT_START.startswith(data[: len(TEXT_START)]):
        raise _invalid("is missing")
    size = data.find(b"\n", 0, LONGEST_TEXT) + 1
    if not size and len(data) >= LONGEST_TEXT:
        raise _invalid(f"is a line of over {LONGEST_TEXT} bytes")
    return size or None


def read_header(header: bytes) -> Proxied | None:
    """Read a whole header. None means that it names no client, so the socket's own ends count."""
    return _read_text(header) if header.startswith(TEXT_START) else _read_binary(header)


def _read_text(line: bytes) -> Proxied | None:
    if line.startswith(b"PROXY UNKNOWN") and line.endswith(b"\r\n"):
        return None
    found = _TEXT.fullmatch(line)
    try:
        if found is None or max(int(found[3]), int(found[4])) > 0xFFFF:
            raise ValueError
        return _proxied(found[1].decode(), found[2].decode(), int(found[3]), int(found[4]))
    except ValueError:
        raise _invalid(f"is malformed: {line!r}") from None


def _read_binary(header: bytes) -> Proxied | None:
    """Extensions after the addresses are skipped."""
    command, layout = header[12], ADDRESSES.get(header[13] >> 4)
    if command not in (LOCAL, PROXY):
        raise _invalid(f"has the unknown version and command {command:#04x}")
    if command == LOCAL or layout is None:
        return None
    if len(header) < BINARY_HEAD + layout.size:
        raise _invalid("is too short for its addresses")
    return _proxied(*layout.unpack_from(header, BINARY_HEAD))


def _proxied(source: str | bytes, destination: str | bytes, port: int, to_port: int) -> Proxied:
    return Proxied((str(unmapped(source)), port), (str(unmapped(destination)), to_port))


def unmapped(host: str | bytes) -> IPv4Address | IPv6Address:
    """An address, as IPv4 if it is one that an IPv6 socket has mapped."""
    address = ip_address(host)
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def _invalid(fault: str) -> Invalid:
    return Invalid(f"its PROXY header {fault} (proxy_protocol)", "setting", "proxy_protocol")
