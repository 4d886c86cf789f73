"""Users, their signing keys and their bearer tokens."""

from contextlib import suppress
from typing import Annotated

from msgspec import UNSET, Meta, Struct
from msgspec.structs import asdict

from broker.access import CLUSTER, Account, Right, UserDefinition, warnings
from broker.errors import Conflict, Denied
from broker.node import BarrierTimeout
from broker.settings import HOUR, SECOND
from protocols.http.call import Call
from protocols.http.declarations import Fields, UserFields, merged
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page
from protocols.http.problems import invalid
from protocols.http.routes.access import GrantView

route = Routes("Users")


class UserView(GrantView, kw_only=True):
    """`warnings` are about patterns that can only be mistakes."""

    name: str
    has_password: bool
    access_keys: tuple[str, ...]
    namespace: str
    warnings: list[str]


class SigningKey(Struct):
    """For AWS Signature Version 4. The secret is shown only this once."""

    access_key: str
    secret_key: str


class TokenRequest(Fields):
    """By default a token lasts an hour."""

    lifetime_ms: Annotated[int, Meta(ge=SECOND)] | None = None


class Token(Struct):
    token: str
    expires_at: int


class Caller(Struct):
    """While the broker is `open`, everyone is an admin with no name.

    `may` has the rights that it holds to anything at all in the request's namespace.
    """

    user: str
    admin: bool
    namespace: str
    open: bool
    namespaces: list[str]
    roles: tuple[str, ...]
    tags: tuple[str, ...]
    may: list[str]


def _view(account: Account) -> UserView:
    return UserView(
        **asdict(account.definition),
        name=account.name,
        has_password=account.has_password,
        access_keys=account.access_keys,
        warnings=warnings(account.definition),
    )


def _no_lasting_login(call: Call, what: str) -> Denied:
    return call.denied(f"a token cannot get {what}, or it would never expire", "outlast", "token")


@route("GET /v1/whoami")
async def whoami(call: Call) -> Caller:
    """Say who the request is from, and what kinds of thing they may do."""
    user, is_open = call.user, call.node.users.open
    permissions = user.permissions(call.namespace, "", call.host)
    lists = (Right.READ, Right.WRITE, Right.MANAGE, Right.DESCRIBE)
    may = [right.name.lower() for right in lists if permissions.may_somewhere(right)]
    on_cluster = {"describe_acls": Right.LIST, "alter_acls": Right.ALTER}
    may += [name for name, right in on_cluster.items() if permissions.may(right, CLUSTER, "")]
    return Caller(
        user.name, user.admin, user.namespace, is_open, call.visible(), user.roles, user.tags, may
    )


@route("POST /v1/tokens")
async def issue_token(call: Call, body: TokenRequest) -> Token:
    """Get a bearer token, for HTTP or Kafka's OAUTHBEARER. A new password ends it."""
    if call.node.users.open:
        raise Conflict("the broker is open, so it has no users to give tokens to")
    if call.identity.expires_at is not None:
        raise _no_lasting_login(call, "another")
    most = call.settings.http_max_token_ms
    lifetime = body.lifetime_ms or min(HOUR, most)
    if lifetime > most:
        raise invalid("lifetime_ms", f"lifetime_ms is {lifetime}, over {most} (http_max_token_ms)")
    return Token(*call.node.logins.issue_token(call.user, lifetime))


@route("GET /v1/users")
async def list_users(call: Call, query: Listing) -> Page[UserView]:
    """List the users. A user who is not an admin sees only their own account."""
    visible = call.node.users.visible(call.user)
    return await page(call, visible, query, lambda each: each.name, _view)


@route("PUT /v1/users/{user}")
async def put_user(call: Call, user: str, body: UserFields) -> UserView:
    """Make a user, or change the fields given. The first user ends open access: make an admin."""
    users = call.node.users
    before = users.accounts.get(user)
    definition = merged(UserDefinition() if before is None else before.definition, body)
    password = None if body.password is UNSET else body.password
    await call.succeed(lambda done: users.put(call.user, user, definition, password, done))
    return _view(users.find(user))


@route("GET /v1/users/{user}")
async def get_user(call: Call, user: str) -> UserView:
    """Show a user."""
    if user != call.user.name:
        call.node.require_admin(call.user)
    return _view(call.node.users.find(user))


@route("DELETE /v1/users/{user}")
async def delete_user(call: Call, user: str) -> None:
    """Delete a user, and end their connections."""
    call.node.users.delete(call.user, user)
    await call.catalogue_durable()


@route("POST /v1/users/{user}/keys")
async def add_key(call: Call, user: str) -> SigningKey:
    """Make a key to sign requests with. Users may do this for themselves."""
    if call.identity.expires_at is not None and not call.user.admin:
        raise _no_lasting_login(call, "a key")
    key = SigningKey(*call.node.users.add_access_key(call.user, user))
    with suppress(BarrierTimeout):  # the key is stored, and only this answer shows its secret
        await call.catalogue_durable()
    return key


@route("DELETE /v1/users/{user}/keys/{access_key}")
async def delete_key(call: Call, user: str, access_key: str) -> None:
    """Revoke a signing key."""
    call.node.users.delete_access_key(call.user, user, access_key)
    await call.catalogue_durable()
