"""Gives a node its identity provider. Imported only if there is one, as it needs an extra."""

import logging
from contextlib import AsyncExitStack
from pathlib import Path
from urllib.parse import unquote, urlsplit

from broker.node import Node
from protocols.oidc.keys import KeyCache, ProviderError
from protocols.oidc.provider import Provider
from protocols.oidc.sources import LOOPBACK, KeySource, is_url, keys_in_file
from triwire._server.config import Config
from triwire._server.keys import SetupError, from_home

log = logging.getLogger("triwire.oidc")


def trust_provider(config: Config, node: Node, running: AsyncExitStack) -> None:
    """Check the settings. The provider is not asked yet, and need not be up for the start."""
    settings = node.settings
    if not settings.oidc_issuer:
        raise SetupError("oidc_jwks needs oidc_issuer too")
    jwks = _location(config, settings.oidc_jwks)
    if not settings.oidc_audience:
        raise SetupError("oidc_audience is empty; give the `aud` of the tokens for this broker")
    if not isinstance(jwks, Path):
        _check_url(jwks or settings.oidc_issuer)
    source = KeySource(settings.oidc_issuer, jwks)
    keys = KeyCache(node.clock, source.fetch)
    running.callback(source.close)
    running.callback(keys.close)
    if isinstance(jwks, Path):
        try:
            keys.keys = keys_in_file(jwks)
        except ProviderError as error:
            raise SetupError(f"oidc_jwks: {error}") from None
    node.logins.provider = Provider(settings, node.clock, keys)


def _location(config: Config, jwks: str) -> str | Path:
    if not jwks or is_url(jwks):
        return jwks
    if jwks.startswith("file://"):
        return Path(unquote(jwks.removeprefix("file://")))
    in_file = config.file.entries.get("oidc_jwks") == jwks
    return config.file.beside(jwks) if in_file else from_home(jwks, "oidc_jwks")


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if not is_url(url) or not parts.hostname:
        raise SetupError(f"no keys can be fetched from {url!r}; give oidc_jwks a URL or a file")
    if parts.scheme == "http" and parts.hostname not in LOOPBACK:
        log.warning("the keys come from %s without TLS, so its network can forge any login", url)
