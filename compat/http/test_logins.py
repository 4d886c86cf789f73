"""Signed requests and client certificates, from stock signers and TLS clients."""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from compat.test_listeners import Authority, listener
from tests.http.rest import PASSWORD, Rest, basic

pytestmark = pytest.mark.own


@pytest.fixture
def key(user, name):
    made = user.post(f"/v1/users/{name}/keys")
    return made["access_key"], made["secret_key"]


def curl(key, url, *more, provider="aws:amz:eu-west-1:triwire"):
    command = ["curl", "-s", "--noproxy", "*", "--aws-sigv4", provider, "-u", ":".join(key)]
    return json.loads(subprocess.check_output([*command, *more, url], timeout=60))


def signed(key, url, method, target, body=b""):
    """A client whose every request carries botocore's signature of this one."""
    request = AWSRequest(method, url + target, data=body)
    request.headers["Host"] = urlsplit(url).netloc
    SigV4Auth(Credentials(*key), "triwire", "local").add_auth(request)
    return Rest(url, dict(request.headers))


def test_curl_signs_paths_queries_and_bodies(user, name, key):
    queue = f"{user.url}/v1/queues/{name}.a%20b"
    assert curl(key, queue, "-X", "PUT", "-d", '{"max_consumers": 2}')["max_consumers"] == 2
    assert curl(key, f"{user.url}/v1/queues?search=a%20b&limit=5")["total"] == 1
    assert curl(key, f"{user.url}/v1/whoami", provider="triwire:triwire:a:b")["user"] == name


@pytest.mark.parametrize(("minutes", "status"), [(-6, 401), (-2, 200), (2, 200), (9, 401)])
def test_a_signature_must_be_from_about_now(user, key, monkeypatch, minutes, status):
    signed_at = datetime.now(UTC) + timedelta(minutes=minutes)
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: signed_at)
    response = signed(key, user.url, "GET", "/v1/whoami").ask("GET", "/v1/whoami")
    assert (response.status, "stale" in str(response.value)) == (status, status == 401)


def test_a_wrong_secret_and_a_revoked_key_are_refused(user, name, key):
    assert curl((key[0], "wrong"), f"{user.url}/v1/whoami")["status"] == 401
    user.delete(f"/v1/users/{name}/keys/{key[0]}")
    assert curl(key, f"{user.url}/v1/whoami")["status"] == 401


def test_a_request_altered_after_signing_is_refused(user, name, key):
    target, body = f"/v1/queues/{name}.a%20b?namespace=%2F&a=1", b'{"ttl_ms": 1}'
    client = signed(key, user.url, "PUT", target, body)
    assert client.ok("PUT", target, body)["ttl_ms"] == 1
    client.refused(401, "PUT", target, b'{"ttl_ms": 2}')
    client.refused(401, "DELETE", target, body)
    client.refused(401, "PUT", target.replace("%20b", "%20c"), body)
    client.refused(401, "PUT", target.replace("%20b", "%2520b"), body)
    client.refused(401, "PUT", target.replace("a=1", "a=2"), body)
    client.using({"Host": "other.example"}).refused(401, "PUT", target, body)


def test_a_certificate_or_a_listener_says_who_a_request_is_from(launch, tmp_path):
    authority = Authority(tmp_path)
    config = (
        f'[users.alice]\npassword = "{PASSWORD}"\n[users.bob]\npassword = "{PASSWORD}"\n'
        + listener("tls", "http", authority.tls)
        + listener("inside", "http", 'anonymous_user = "bob"')
    )
    listeners = launch("--memory", config=config).listeners
    url = "https://{}:{}".format(*listeners["tls"])
    alice = Rest(url, tls=authority.client("alice"))
    assert alice.get("/v1/whoami")["user"] == "alice"
    assert alice.using(basic("bob")).get("/v1/whoami")["user"] == "bob"
    Rest(url, tls=authority.client("nobody")).refused(401, "GET", "/v1/whoami")
    Rest(url, tls=authority.client()).refused(401, "GET", "/v1/whoami")
    assert Rest("http://{}:{}".format(*listeners["inside"])).get("/v1/whoami")["user"] == "bob"
