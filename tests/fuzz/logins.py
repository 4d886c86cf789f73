"""What a client can send to log in: SASL messages, and HTTP's `Authorization` header."""

import asyncio
from base64 import b64encode
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from unittest.mock import Mock, patch

from broker.access import passwords
from broker.access.attempts import LoginOrigin
from broker.access.logins import Logins
from broker.errors import LoginFailed
from protocols.http.authentication import authenticate
from protocols.kafka.sasl import MECHANISMS
from protocols.listener import Listener
from tests.fuzz.target import SEPARATOR, joined
from tests.mqtt.rig import PASSWORD, Rig

ORIGIN = LoginOrigin("kafka", "127.0.0.1")
BASIC = b64encode(f"ann:{PASSWORD}".encode())
SIGNED = b"AWS4-HMAC-SHA256 Credential=KEY/20270115/here/triwire/aws4_request, "
SIGNED += b"SignedHeaders=host;x-amz-date, Signature=" + b"0" * 64


@cache
def _broker():
    """Return one node for all inputs, which only read it, with a token and an access key."""
    rig = Rig()
    rig.user("ann")
    ann = rig.node.users.by_name["ann"]
    key, _ = rig.node.users.add_access_key(ann, "ann")
    return rig, rig.node.logins.issue_token(ann, 3_600_000)[0].encode(), key.encode()


def check_login(data):
    """The input is a mechanism, then messages. Only the password or the token lets anyone in."""
    with patch.object(passwords, "ITERATIONS", 1):
        rig, token, key = _broker()
        node = rig.node  # It is given logins with no memory of failures.
        node.logins = Logins(node.users, node.settings, node.clock, node.admission.log_refusal)
        name, *messages = data.replace(b"TOKEN", token).replace(b"KEY", key).split(SEPARATOR)
        mechanism, users = MECHANISMS.get(name.decode("latin-1")), []
        with suppress(LoginFailed):
            users += _by_sasl(rig, mechanism, messages) if mechanism else _by_http(rig, messages)
    # Base64 can spell one password in several ways, but those all begin alike.
    secrets = (PASSWORD.encode(), BASIC[:18], token)
    assert not users or any(secret in each for secret in secrets for each in messages)
    return users


def _by_sasl(rig, mechanism, messages):
    exchange, steps = mechanism(rig.node.logins, ORIGIN), []
    for message in messages:
        exchange.step(message, steps.append)
        rig.clock.run()
    return [step.identity for step in steps if not isinstance(step, LoginFailed) and step.identity]


def _by_http(rig, messages):
    """The messages are the `Authorization` header, the date header and the request's target."""
    *headers, raw_target = [*messages, b"", b"", b""][:3]
    authorization, date = (each.decode(errors="surrogateescape") for each in headers)
    target = raw_target.decode(errors="replace")  # Any other is refused before the login.

    async def log_in():
        asyncio.get_running_loop().call_soon(rig.clock.run)  # which ends a password's hashing
        return await authenticate(service, request)

    async def body():
        return b""

    connection = Mock(host=ORIGIN.host, listener=Listener("http"))
    connection.transport.get_extra_info.return_value = None
    request = SimpleNamespace(connection=connection, method="GET", target=target, body=body)
    request.header, request.headers = lambda name: authorization, lambda name: [date]
    service = SimpleNamespace(node=rig.node)
    return [asyncio.run(log_in())]


def accepted():
    return [
        joined(b"PLAIN", b"ann\0ann\0" + PASSWORD.encode()),
        joined(b"OAUTHBEARER", b"n,a=ann,\1host=h\1auth=Bearer TOKEN\1\1"),
        joined(b"HTTP", b"Basic " + BASIC),
        joined(b"HTTP", b"Bearer TOKEN"),
    ]


def attempts():
    final = b"c=biws,r=nonce,x=y,p=" + b64encode(bytes(32))
    return [
        *accepted(),
        joined(b"SCRAM-SHA-256", b"n,,n=ann,r=nonce", final),
        joined(b"SCRAM-SHA-512", b"y,a=a=2Cb,n=a=2Cb,r=nonce,tokenauth=true", final),
        joined(b"HTTP", SIGNED, b"20270115T080000Z", b"/v1/queues/a%2Fb?b=%20&a"),
    ]
