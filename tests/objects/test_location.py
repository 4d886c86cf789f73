"""URLs and keys. No test here makes a client that lacks keys, or that has no loopback endpoint."""

import base64
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import ClassVar

import pytest

from broker.store import StoreError
from broker.store.objects import cloud, locate
from broker.store.objects.bucket import BucketError, Missing, Refused
from broker.store.objects.location import KEYS

AWS = {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"}
# The variables that move each provider's metadata service, here to the test's own server.
METADATA_URLS = ("AWS_METADATA_ENDPOINT", "AZURE_MSI_ENDPOINT", "IDENTITY_ENDPOINT")
METADATA_HOSTS = ("GCE_METADATA_HOST", "GCE_METADATA_ROOT", "GCE_METADATA_IP")


@pytest.mark.parametrize(
    "url",
    [
        "bucket",
        "/tmp/x",
        "s3:/b",
        "s3://",
        "http://b/p",
        "s3://k:s@b/p",
        "s3://b:9000",
        "s3://b?x=1",
        "file://x/y",
        "s3://[",
        "file:///%00",
    ],
)
def test_a_wrong_url_is_refused_without_being_repeated(url):
    with pytest.raises(StoreError, match=r"^object_store must be s3://bucket/prefix, [^@]*$"):
        locate(url, False, AWS)


def test_a_url_may_have_spaces_slashes_and_escapes():
    assert locate(" s3://b/a/c/\n", False, AWS)[:4] == ("s3://b/a/c", "s3", "b", "a/c")
    assert locate("file:///my%20objects", False, {}).prefix == "/my objects"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("AWS_ACCESS_KEY_ID", "key\n"),
        ("AWS_SESSION_TOKEN", "t\u00a0"),
        ("AWS_REGION", '"eu-west-1"'),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1/a b"),
    ],
)
def test_a_variable_that_no_request_could_carry_is_refused_by_name(name, value):
    with pytest.raises(StoreError, match=f"^{name} has a space, a line break or a stray"):
        locate("s3://bucket", False, AWS | {name: value})


@pytest.mark.parametrize(
    ("scheme", "variables"),
    [
        ("s3", {}),
        ("s3", {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": ""}),
        ("s3", {"AWS_ROLE_ARN": "role", "AWS_PROFILE": "default"}),
        ("s3", {"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI": "/keys"}),
        ("gs", AWS),
        ("az", {"AZURE_STORAGE_ACCOUNT_NAME": "a", "AZURE_CLIENT_ID": "c", "AZURE_TENANT_ID": "t"}),
        ("az", {"AZURE_CREDENTIAL_TYPE": "managed_identity"}),
    ],
)
def test_without_keys_there_is_no_client_unless_the_instance_role_is_allowed(scheme, variables):
    with pytest.raises(StoreError, match=r"no keys .* object_store_instance_role"):
        locate(f"{scheme}://bucket", False, variables)

    assert locate(f"{scheme}://bucket", True, variables).keys == {}


@pytest.mark.parametrize(("scheme", "options"), [(s, each) for s in KEYS for each in KEYS[s]])
def test_the_keys_that_were_found_are_given_to_the_client(monkeypatch, scheme, options):
    given = {}
    monkeypatch.setitem(cloud.CLIENTS, scheme, lambda _, config, **more: given.update(config))
    variables = {variable: f"the-{option}" for option, variable in options.items()}

    locate(
        f"{scheme}://b", False, variables | {"AZURE_CREDENTIAL_TYPE": "managed_identity"}
    ).connect()

    assert all(given[option] == f"the-{option}" for option in options)
    assert scheme != "az" or given["credential_type"] == "auto"


class Answering(BaseHTTPRequestHandler):
    """Answers with the status that the object is named after."""

    paths: ClassVar[list[str]] = []

    def do_GET(self):
        self.paths.append(self.path)
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(int(self.path.partition("?")[0][-3:]))
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def endpoint():
    with HTTPServer(("127.0.0.1", 0), Answering) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("scheme", KEYS)
def test_each_providers_errors_are_told_apart_and_no_metadata_service_is_asked(
    monkeypatch, endpoint, scheme
):
    account = dict.fromkeys(("private_key", "private_key_id", "client_email"), "")
    account |= {"gcs_base_url": endpoint, "disable_oauth": True}
    variables = {
        **AWS,
        "AWS_ENDPOINT_URL": endpoint,
        "GOOGLE_SERVICE_ACCOUNT_KEY": json.dumps(account),
        "GOOGLE_BASE_URL": endpoint,
        "AZURE_STORAGE_ACCOUNT_NAME": "account",
        "AZURE_STORAGE_ACCOUNT_KEY": base64.b64encode(b"key").decode(),
        "AZURE_STORAGE_ENDPOINT": endpoint,
        "AZURE_CREDENTIAL_TYPE": "managed_identity",
        **dict.fromkeys(METADATA_URLS, f"{endpoint}/metadata/404"),
        **dict.fromkeys(METADATA_HOSTS, endpoint.removeprefix("http://")),
    }
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    bucket = locate(f"{scheme}://bucket/prefix", False, os.environ).connect()

    for status, kind in ((403, Refused), (404, Missing), (503, BucketError)):
        with pytest.raises(BucketError, match=rf"^it answered {status} [\w ]+$") as caught:
            bucket.get(str(status), 0, 10)
        assert caught.type is kind
    with pytest.raises(Refused):
        bucket.put("403", [b"a", b"b"])
    assert bytes(bucket.get("416", 5, 10)) == b""
    assert [path for path in Answering.paths if "bucket/prefix" not in path] == []
