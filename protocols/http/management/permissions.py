"""Permissions and topic permissions: RabbitMQ's regular expressions for a user in a vhost."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import asdict, replace

from broker.access import Expressions, Rights, TopicPermission
from broker.errors import Invalid, missing
from protocols.http.management.call import ADMINISTRATOR, Call
from protocols.http.management.listing import Columns, Filter, Listed, of_rows, selected
from protocols.http.management.routes import Body, ManagementRoutes, Reply, Row, made

route = ManagementRoutes(ADMINISTRATOR)


class PermissionDeclaration(Body):
    configure: str
    write: str
    read: str


class TopicPermissionDeclaration(Body):
    exchange: str
    write: str
    read: str


async def change_rights(call: Call, user: str, vhost: str, **changes: Any) -> None:
    """Change some of a user's rights in a vhost. With none left, the user may not enter it."""
    users = call.node.users
    rights = replace(_rights(call, user, vhost), **changes)
    changed = users.find(user).definition.with_rights(vhost, None if rights == Rights() else rights)
    await call.succeed(lambda done: users.put(call.user, user, changed, None, done))


@route(
    "GET /api/permissions",
    "GET /api/vhosts/{vhost}/permissions",
    "GET /api/users/{user}/permissions",
)
async def list_permissions(call: Call, query: Filter, **scope: str) -> Listed:
    return await of_rows(call, query, await _rows(call, _permissions, **scope))


@route("GET /api/permissions/{vhost}/{user}")
async def get_permission(call: Call, vhost: str, user: str, query: Columns) -> Row:
    return selected((await _existing(call, _permissions, user, vhost))[0], query)


@route("PUT /api/permissions/{vhost}/{user}")
async def put_permission(call: Call, vhost: str, user: str, body: PermissionDeclaration) -> Reply:
    before = _rights(call, user, vhost).permissions
    await change_rights(call, user, vhost, permissions=Expressions(**asdict(body)))
    return made(before is None)


@route("DELETE /api/permissions/{vhost}/{user}")
async def delete_permission(call: Call, vhost: str, user: str) -> None:
    await _existing(call, _permissions, user, vhost)
    await change_rights(call, user, vhost, permissions=None)


@route(
    "GET /api/topic-permissions",
    "GET /api/vhosts/{vhost}/topic-permissions",
    "GET /api/users/{user}/topic-permissions",
)
async def list_topic_permissions(call: Call, query: Filter, **scope: str) -> Listed:
    return await of_rows(call, query, await _rows(call, _topic_permissions, **scope))


@route("GET /api/topic-permissions/{vhost}/{user}")
async def get_topic_permissions(call: Call, vhost: str, user: str, query: Filter) -> Listed:
    return await of_rows(call, query, await _existing(call, _topic_permissions, user, vhost))


@route("PUT /api/topic-permissions/{vhost}/{user}")
async def put_topic_permission(
    call: Call, vhost: str, user: str, body: TopicPermissionDeclaration
) -> Reply:
    before = _rights(call, user, vhost).topic_permissions
    after = {each.exchange: each for each in (*before, TopicPermission(**asdict(body)))}
    await change_rights(call, user, vhost, topic_permissions=tuple(after.values()))
    return made(not before)


@route(
    "DELETE /api/topic-permissions/{vhost}/{user}",
    "DELETE /api/topic-permissions/{vhost}/{user}/{exchange}",
)
async def delete_topic_permissions(
    call: Call, vhost: str, user: str, exchange: str | None = None
) -> None:
    await _existing(call, _topic_permissions, user, vhost)
    before = _rights(call, user, vhost).topic_permissions
    after = tuple(each for each in before if exchange not in (None, each.exchange))
    await change_rights(call, user, vhost, topic_permissions=after)


def _rights(call: Call, user: str, vhost: str) -> Rights:
    """The rights that are about to be changed."""
    call.at_one_node()
    account = call.node.users.accounts.get(user)
    if account is None or vhost not in call.node.known:
        raise Invalid("vhost_or_user_not_found")
    return account.definition.by_namespace().get(vhost, Rights())


def _permissions(rights: Rights) -> list[Row]:
    return [] if rights.permissions is None else [asdict(rights.permissions)]


def _topic_permissions(rights: Rights) -> list[Row]:
    return [asdict(each) for each in rights.topic_permissions]


async def _rows(
    call: Call, rows_of: Callable[[Rights], list[Row]], user: str = "", vhost: str = ""
) -> list[Row]:
    users = call.node.users
    if vhost and vhost not in call.node.known:
        raise missing("vhost", vhost)
    accounts = [users.find(user)] if user else [each for _, each in sorted(users.accounts.items())]
    return await call.each(
        {"user": account.name, "vhost": name, **row}
        for account in accounts
        for name, rights in sorted(account.definition.by_namespace().items())
        if vhost in ("", name)
        for row in rows_of(rights)
    )


async def _existing(
    call: Call, rows_of: Callable[[Rights], list[Row]], user: str, vhost: str
) -> list[Row]:
    rows = await _rows(call, rows_of, user, vhost)
    if not rows:
        raise missing(f"such permission in vhost {vhost!r} for user", user)
    return rows
