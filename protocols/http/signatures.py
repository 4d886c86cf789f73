"""AWS Signature Version 4: reads the `Authorization` header, and verifies it."""

import hmac
import re
from collections.abc import Callable
from datetime import UTC, datetime
from hashlib import sha256
from itertools import product
from typing import Final
from urllib.parse import quote, unquote_to_bytes

from broker.errors import LoginFailed
from broker.settings import MINUTE, SECOND

MAX_SKEW_MS: Final = 5 * MINUTE
# curl lets its user put another provider's name where AWS has its own.
ALGORITHM: Final = re.compile(r"([A-Z0-9]+4)-HMAC-SHA256")
_FIELDS: Final = re.compile(
    r"Credential=(\w+)/(\d{8}/[\w.-]+/[\w.-]+/\w+), *SignedHeaders=([\w;-]+), *Signature=(\w+)",
    re.ASCII,
)
_DATE_HEADER: Final = re.compile(r"x-\w+-date")


class Signature:
    """Raises `LoginFailed` if it is malformed or stale, or leaves out the host or the time."""

    def __init__(
        self, algorithm: str, fields: str, header: Callable[[str], list[str]], now: int
    ) -> None:
        parts = _FIELDS.fullmatch(fields)
        if parts is None:
            raise LoginFailed("the signature needs Credential, SignedHeaders and Signature")
        self.access_key, self._scope, self._signed, self._offered = parts.groups()
        self._algorithm = algorithm
        self._headers = {
            name: ",".join(" ".join(value.split()) for value in header(name))
            for name in self._signed.split(";")
        }
        dated = next(filter(_DATE_HEADER.fullmatch, self._headers), None)
        if dated is None or "host" not in self._headers:
            raise LoginFailed("the signature must cover the headers Host and X-Amz-Date")
        self._time = self._headers[dated]
        self._check_time(now)

    def matches(self, secret: str, method: str, target: str, body: bytes) -> bool:
        """Signers differ: some take the path and query as sent, some escape and sort them."""
        key = (self._algorithm.partition("-")[0] + secret).encode()
        for part in self._scope.split("/"):
            key = hmac.digest(key, part.encode(), "sha256")
        path, _, query = target.partition("?")
        # As sent, a path with %25 reads like the escaped form of another, so it must be escaped.
        paths = {quote(path)} if "%25" in path else {path, quote(path)}
        headers = "".join(f"{name}:{value}\n" for name, value in self._headers.items())
        rest = (headers, self._signed, sha256(body).hexdigest())
        return any(
            hmac.compare_digest(self._sign(key, "\n".join((method, *each, *rest))), self._offered)
            for each in product(paths, {query, _canonical(query)})
        )

    def _sign(self, key: bytes, request: str) -> str:
        digest = sha256(request.encode(errors="surrogateescape")).hexdigest()
        text = "\n".join((self._algorithm, self._time, self._scope, digest))
        return hmac.new(key, text.encode(), "sha256").hexdigest()

    def _check_time(self, now: int) -> None:
        try:
            signed_at = datetime.strptime(self._time, "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC)
        except ValueError:
            raise LoginFailed("X-Amz-Date must look like 20300131T235959Z") from None
        stale = abs(signed_at.timestamp() * SECOND - now) > MAX_SKEW_MS
        if stale or self._time[:8] != self._scope[:8]:
            limit = f"{MAX_SKEW_MS // MINUTE} minutes"
            raise LoginFailed(f"the signature is stale: it is over {limit} from the broker's time")


def _canonical(query: str) -> str:
    pairs = (each.partition("=")[::2] for each in query.split("&") if each)
    encoded = sorted([quote(unquote_to_bytes(part), safe="") for part in pair] for pair in pairs)
    return "&".join(map("=".join, encoded))
