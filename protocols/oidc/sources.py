"""Fetches a provider's keys from a file, a URL, or the URL that its discovery document gives."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import Final
from urllib.parse import urlsplit

import aiohttp

from broker.settings import MB
from protocols.oidc.keys import Key, ProviderError, read_keys

log = logging.getLogger("triwire.oidc")

DISCOVERY_PATH: Final = "/.well-known/openid-configuration"
FETCH_SECONDS: Final = 5  # for discovery and the keys together; so long a login may wait
DISCOVERY_SECONDS: Final = 3600  # for which its answer is used, while the keys are found there
MAX_DOCUMENT_BYTES: Final = MB
LOOPBACK: Final = ("localhost", "127.0.0.1", "::1")


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def keys_in_file(file: Path) -> list[Key]:
    try:
        with file.open("rb") as opened:
            return read_keys(_parsed(opened.read(MAX_DOCUMENT_BYTES + 1), str(file)), str(file))
    except OSError as error:
        raise ProviderError(f"cannot read {file}: {error.strerror}") from None


class KeySource:
    def __init__(self, issuer: str, jwks: str | Path) -> None:
        """`jwks` is a file, a URL, or empty for discovery."""
        self._issuer = issuer
        self._jwks = jwks
        self._discovered = "", 0.0  # a URL, and until when it is used
        self._task: asyncio.Task[None] | None = None

    def fetch(self, done: Callable[[list[Key] | ProviderError], None]) -> None:
        self._task = asyncio.create_task(self._fetch(done))

    def close(self) -> None:
        if self._task is not None:
            self._task.cancel()

    async def _fetch(self, done: Callable[[list[Key] | ProviderError], None]) -> None:
        outcome: list[Key] | ProviderError
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                outcome = await self._keys()
        except TimeoutError:
            source = self._jwks or self._issuer
            outcome = ProviderError(f"{source} did not answer within {FETCH_SECONDS} s")
        except ProviderError as error:
            outcome = error
        except Exception:  # logins wait for the outcome, whatever it is
            log.exception("fetching the identity provider's keys failed")
            outcome = ProviderError("an internal error; see the broker's log")
        done(outcome)

    async def _keys(self) -> list[Key]:
        if isinstance(self._jwks, Path):
            return await asyncio.to_thread(keys_in_file, self._jwks)
        (url, until), self._discovered = self._discovered, ("", 0.0)
        if until <= time.monotonic():
            url, until = self._jwks or await self._discover(), time.monotonic() + DISCOVERY_SECONDS
        keys = await asyncio.to_thread(read_keys, await _get(url), url)
        self._discovered = url, until
        return keys

    async def _discover(self) -> str:
        url = self._issuer.rstrip("/") + DISCOVERY_PATH
        document = await _get(url)
        fields = document if isinstance(document, dict) else {}
        issuer, jwks = fields.get("issuer"), fields.get("jwks_uri")
        if issuer != self._issuer:
            raise ProviderError(f"{url} names the issuer {issuer!r:.200}, not {self._issuer!r}")
        schemes = ("https://",) if url.lower().startswith("https:") else ("http://", "https://")
        if not isinstance(jwks, str) or not jwks.lower().startswith(schemes):
            raise ProviderError(f"{url} has no jwks_uri that starts with {' or '.join(schemes)}")
        return jwks


async def _get(url: str) -> object:
    """Redirects are not followed, as one could lead from TLS to plain HTTP."""
    body = b""
    try:
        by_proxy = urlsplit(url).hostname not in LOOPBACK  # if HTTPS_PROXY names one
        async with (
            aiohttp.ClientSession(trust_env=by_proxy) as session,
            session.get(url, allow_redirects=False) as response,
        ):
            if response.status != 200:
                raise ProviderError(f"{url} answered {response.status}")
            while len(body) <= MAX_DOCUMENT_BYTES and (chunk := await response.content.readany()):
                body += chunk
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise ProviderError(f"{url} cannot be reached: {error}") from None
    return _parsed(body, url)


def _parsed(data: bytes, source: str) -> object:
    if len(data) > MAX_DOCUMENT_BYTES:
        raise ProviderError(f"{source} is over the limit of {MAX_DOCUMENT_BYTES} bytes")
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ProviderError(f"{source} is not JSON: {error}") from None
