"""Takes a postgresql:// URL apart by host. No error repeats any of it: it may hold a password."""

from __future__ import annotations

import re
from typing import Final

from broker.store.interface import StoreError

LAST_PORT: Final = 65535
MALFORMED: Final = (
    "store is not a URL like postgresql://user:password@host:5432/database; "
    "in a password, percent-encode / ? # [ and ]"
)

_URL: Final = re.compile(
    r"(?P<scheme>postgres(?:ql)?://)(?:(?P<login>[^/?#\[\]]*)@)?(?P<hosts>[^/?#@]*)"
    r"(?P<rest>(?:/[^?#@]*)?(?:\?[^#]*)?)"
)
_HOST: Final = re.compile(r"(?:\[[^\]]+\]|[^:\[\]]*)(?::(?P<port>[0-9]{0,5}))?")


def by_host(url: str) -> dict[str, str]:
    """A URL for each host that this one lists. Raises `StoreError`."""
    parts = _URL.fullmatch(url)
    if parts is None or not all(map(_is_host, parts["hosts"].split(","))):
        raise StoreError(MALFORMED)
    login = parts["login"].replace("@", "%40") + "@" if parts["login"] else ""
    return {
        host: parts["scheme"] + login + host + parts["rest"] for host in parts["hosts"].split(",")
    }


def _is_host(text: str) -> bool:
    parts = _HOST.fullmatch(text)
    return parts is not None and int(parts["port"] or 0) <= LAST_PORT
