"""Authenticates a request by its `Authorization` header, or else its client certificate."""

from base64 import b64decode
from typing import NamedTuple

from broker.access import LoginOrigin, User
from broker.errors import BrokerError, LoginFailed
from broker.messages import HTTP
from broker.time import date_of
from protocols.http.call import Service
from protocols.http.request import Request
from protocols.http.signatures import ALGORITHM, Signature
from protocols.http.waiting import wait
from protocols.listener import certificate_name


class Identity(NamedTuple):
    user: User
    expires_at: int | None = None  # for the bearer of a token


async def authenticate(service: Service, request: Request) -> Identity:
    node, connection = service.node, request.connection
    origin = LoginOrigin(HTTP, connection.host)
    scheme, _, credentials = request.header("Authorization").strip().partition(" ")
    certified = certificate_name(connection.transport)
    if node.users.open or not (scheme or certified):
        listener = connection.listener
        return Identity(node.logins.anonymous(listener.anonymous_user, listener.require_login))
    if certified and not scheme:
        return Identity(node.logins.certificate(origin, certified))
    if scheme.lower() == "basic":
        return Identity(await _by_password(service, origin, credentials.strip()))
    if scheme.lower() == "bearer":
        return Identity(*node.logins.token(origin, credentials.strip()))
    if ALGORITHM.fullmatch(scheme):
        date = date_of(node.clock.now())
        signature = Signature(scheme, credentials.strip(), request.headers, date)
        return Identity(await _by_signature(service, origin, signature, request))
    raise LoginFailed("the Authorization scheme must be Basic, Bearer or AWS4-HMAC-SHA256")


async def _by_password(service: Service, origin: LoginOrigin, credentials: str) -> User:
    try:
        encoded, _, password = b64decode(credentials, validate=True).partition(b":")
        name = encoded.decode()
    except ValueError:
        raise LoginFailed("Basic credentials must be `name:password` in base64") from None
    logins, attempts = service.node.logins, []
    try:
        outcome: User | BrokerError = await wait(
            lambda done: attempts.append(logins.password(origin, name, password, done))
        )
    finally:
        for attempt in attempts:
            attempt.cancel()  # aiohttp cancels the request of a client that has left
    if isinstance(outcome, BrokerError):
        raise outcome
    return outcome


async def _by_signature(
    service: Service, origin: LoginOrigin, signature: Signature, request: Request
) -> User:
    # The signature covers the body, which is read only if the access key exists.
    accounts = service.node.users.accounts.values()
    known = any(signature.access_key in account.access_keys for account in accounts)
    body = await request.body() if known else b""
    return service.node.logins.signed(
        origin,
        signature.access_key,
        lambda secret: signature.matches(secret, request.method, request.target, body),
    )
