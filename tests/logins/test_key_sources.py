"""Fetching keys from a provider on loopback, and from a file."""

import asyncio
import json

import pytest

from compat.ports import reserve
from protocols.oidc import sources
from protocols.oidc.keys import ProviderError
from tests.logins.provider import DISCOVERY, KEYS, LoopbackProvider, SigningKey


@pytest.fixture
def provider():
    with LoopbackProvider("ES256") as running:
        yield running


def fetched(issuer, jwks=""):
    return fetched_from(sources.KeySource(issuer, jwks))


async def fetched_from(source):
    outcome = asyncio.Future()
    source.fetch(outcome.set_result)
    return await outcome


async def test_discovery_is_repeated_only_when_the_keys_have_gone(provider):
    source = sources.KeySource(provider.issuer, "")
    await fetched_from(source)
    provider.answers["/moved"] = provider.answers.pop(KEYS)
    provider.answers[DISCOVERY][1]["jwks_uri"] = provider.jwks.replace(KEYS, "/moved")

    assert "answered 404" in str(await fetched_from(source))
    assert [key.id for key in await fetched_from(source)] == ["first"]
    assert provider.asked == [DISCOVERY, KEYS, KEYS, DISCOVERY, "/moved"]


async def test_keys_are_discovered_or_taken_from_the_url_given(provider):
    assert [key.id for key in await fetched(provider.issuer)] == ["first"]
    assert [key.id for key in await fetched("urn:issuer", provider.jwks)] == ["first"]
    assert provider.asked == [DISCOVERY, KEYS, KEYS]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    text = json.dumps({"keys": [SigningKey("filed").jwk()]}, indent=2)
    (tmp_path / "keys.json").write_text(text, encoding, newline="\r\n")

    assert [key.id for key in await fetched("urn:issuer", tmp_path / "keys.json")] == ["filed"]


@pytest.mark.parametrize(
    ("path", "status", "body", "fault"),
    [
        (DISCOVERY, 200, {"issuer": "https://other.test"}, "names the issuer 'https://other.test'"),
        (DISCOVERY, 200, [], "names the issuer None"),
        (DISCOVERY, 302, b"", "answered 302"),
        (KEYS, 503, b"", "answered 503"),
        (KEYS, 200, b"<html>Sign in</html>", "is not JSON"),
        (KEYS, 200, b"[" * 200_000, "is not JSON"),
        (KEYS, 200, b" " * 2_000_000, "is over the limit"),
        (KEYS, 200, {"keys": {}}, "is not a JSON Web Key Set"),
        (KEYS, 200, {"keys": [{"kty": "EC", "crv": [], "x": 1, "y": 1}]}, "has no public key"),
        (KEYS, 200, {"keys": [{"kty": ["RSA"]}, {"kty": "RSA", "n": "", "e": 5}]}, "no public key"),
    ],
    ids=lambda value: str(value)[:30],
)
async def test_a_wrong_answer_is_an_error_that_says_so(provider, path, status, body, fault):
    provider.answers[path] = status, body

    error = await fetched(provider.issuer)

    assert isinstance(error, ProviderError) and fault in str(error) and path in str(error)


async def test_discovery_cannot_lead_to_a_file(provider):
    provider.answers[DISCOVERY] = 200, {"issuer": provider.issuer, "jwks_uri": "file:///keys.json"}

    assert "has no jwks_uri that starts with" in str(await fetched(provider.issuer))


async def test_a_provider_that_is_down_or_silent_is_given_up_on(provider, monkeypatch):
    assert "cannot be reached" in str(await fetched(f"http://127.0.0.1:{reserve()}"))

    monkeypatch.setattr(sources, "FETCH_SECONDS", 0.05)
    provider.up.clear()
    assert "did not answer within" in str(await fetched(provider.issuer))
