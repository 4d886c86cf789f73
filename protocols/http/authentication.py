"""Authenticates a request by its `Authorization` header, or else its client certificate."""

from base64 import b64decode
from collections.abc import Callable
from functools import partial

from broker.access import Answer, Attempt, Identity, LoginOrigin, User
from broker.errors import BrokerError, LoginFailed
from broker.messages import HTTP
from broker.time import date_of
from protocols.http.call import Service
from protocols.http.request import Request
from protocols.http.signatures import ALGORITHM, Signature
from protocols.http.waiting import wait
from protocols.listener import certificate_name


async def authenticate(service: Service, request: Request) -> Identity:
    node, connection = service.node, request.connection
    origin = LoginOrigin(HTTP, connection.host)
    scheme, _, credentials = request.header("Authorization").strip().partition(" ")
    certified = certificate_name(connection.transport)
    listener, logins = connection.listener, node.logins
    if certified and not scheme and (listener.certificate_role or not node.users.open):
        return Identity(logins.certificate(origin, certified, listener.certificate_role))
    if node.users.open or not scheme:
        return Identity(logins.anonymous(listener.anonymous_user, listener.require_login))
    if scheme.lower() == "basic":
        return await logged_in(partial(logins.password, origin, *_basic(credentials.strip())))
    if scheme.lower() == "bearer":
        token = credentials.strip().encode(errors="replace")
        return await logged_in(partial(logins.token, origin, token))
    if ALGORITHM.fullmatch(scheme):
        date = date_of(node.clock.now())
        signature = Signature(scheme, credentials.strip(), request.headers, date)
        return Identity(await _by_signature(service, origin, signature, request))
    raise LoginFailed("the Authorization scheme must be Basic, Bearer or AWS4-HMAC-SHA256")


def _basic(credentials: str) -> tuple[str, bytes]:
    try:
        name, _, password = b64decode(credentials, validate=True).partition(b":")
        return name.decode(), password
    except ValueError:
        raise LoginFailed("Basic credentials must be `name:password` in base64") from None


async def logged_in(log_in: Callable[[Answer], Attempt]) -> Identity:
    """Wait for a login, which is cancelled if its client leaves."""
    attempts = []
    try:
        outcome: Identity | BrokerError = await wait(lambda done: attempts.append(log_in(done)))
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
