"""Users, their passwords and their tags."""

from base64 import b64encode
from contextlib import suppress
from typing import Final

from broker.access import GUEST, NO_PASSWORD, Account, Password, UserDefinition, rabbitmq_hash
from broker.errors import NotFound
from protocols.http.management.call import ADMINISTRATOR, MANAGEMENT, Call
from protocols.http.management.limits import LimitValue, with_limit
from protocols.http.management.listing import Columns, Filter, Listed, of_rows, selected
from protocols.http.management.routes import (
    Body,
    ManagementRoutes,
    Reply,
    Row,
    Tags,
    made,
    split_tags,
)
from protocols.http.problems import about, invalid

route = ManagementRoutes(ADMINISTRATOR)

SHA256: Final = "rabbit_password_hashing_sha256"
# Shown for a password that has no hash of RabbitMQ's kind. A tool that writes back what it read,
# to change a user's tags, then keeps the password; an empty hash would remove it.
HIDDEN_HASH: Final = b64encode(b"kept by Triwire, not shown").decode()


class UserDeclaration(Body):
    tags: Tags | None
    password: str | None = None
    password_hash: str | None = None
    hashing_algorithm: str | None = None
    limits: dict[str, LimitValue] | tuple[()] | None = None


class UserNames(Body):
    users: list[str]


@route("GET /api/whoami", needs=MANAGEMENT)
async def whoami(call: Call) -> Row:
    user = call.user
    account = None if user.external else call.node.users.accounts.get(user.name)
    own = () if account is None else account.definition.all_tags()
    tags = dict.fromkeys([*own, *sorted(user.tags), *[ADMINISTRATOR] * user.admin])
    return {"name": user.name or GUEST, "tags": list(tags), "is_internal_user": not user.external}


@route("GET /api/users")
async def list_users(call: Call, query: Filter) -> Listed:
    return await of_rows(call, query, await call.each(map(_view, _accounts(call))))


@route("GET /api/users/without-permissions")
async def list_users_without_permissions(call: Call, query: Filter) -> Listed:
    idle = [each for each in _accounts(call) if not call.node.users.by_name[each.name].entered]
    return await of_rows(call, query, await call.each(map(_view, idle)))


@route("GET /api/users/{user}")
async def get_user(call: Call, user: str, query: Columns) -> Row:
    return selected(_view(call.node.users.find(user)), query)


@route("PUT /api/users/{user}")
async def put_user(call: Call, user: str, body: UserDeclaration) -> Reply:
    call.at_one_node()
    users, password = call.node.users, _password(body)
    before = users.accounts.get(user)
    definition = UserDefinition(namespace="") if before is None else before.definition
    definition = definition.with_tags(split_tags(body.tags or ""))
    for limit, value in dict(body.limits or ()).items():
        definition = with_limit(definition, limit, value)
    await call.succeed(lambda done: users.put(call.user, user, definition, password, done))
    return made(before is None)


@route("DELETE /api/users/{user}")
async def delete_user(call: Call, user: str) -> None:
    call.at_one_node()
    call.node.users.delete(call.user, user)
    await call.catalogue_durable()


@route("POST /api/users/bulk-delete")
async def delete_users(call: Call, body: UserNames) -> None:
    call.at_one_node()
    for name in body.users:
        with suppress(NotFound):
            call.node.users.delete(call.user, name)
        await call.pace()
    await call.catalogue_durable()


def _accounts(call: Call) -> list[Account]:
    return sorted(call.node.users.visible(call.user), key=lambda each: each.name)


def _password(body: UserDeclaration) -> Password | None:
    """As on RabbitMQ, a user who is put with neither a password nor a hash then has none."""
    if body.password and body.password_hash:
        raise invalid("password", "both_password_and_password_hash_are_provided")
    if body.password_hash == HIDDEN_HASH:
        return None
    if body.password_hash:
        with about("password_hash"):
            return rabbitmq_hash(body.password_hash, body.hashing_algorithm or None)
    return body.password or NO_PASSWORD


def _view(account: Account) -> Row:
    imported = account.imported and account.imported.for_rabbitmq()
    digest, algorithm = imported or (HIDDEN_HASH if account.has_password else "", SHA256)
    return {
        "name": account.name,
        "password_hash": digest,
        "hashing_algorithm": algorithm,
        "tags": account.definition.all_tags(),
        "limits": account.definition.limits(),
    }
