"""The limits of vhosts and of users, which are among the core's quotas."""

from collections.abc import Collection
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from broker.access import USER_LIMITS, UserDefinition
from broker.errors import Invalid, missing
from broker.node import NAMESPACE_KIND
from protocols.http.definitions.importer import LIMIT_FIELDS
from protocols.http.management.call import ADMINISTRATOR, MANAGEMENT, Call
from protocols.http.management.routes import Body, ManagementRoutes, Row

route = ManagementRoutes(ADMINISTRATOR)

LimitValue = Annotated[int, Meta(le=2**62)]  # below zero is no limit


class Limit(Body):
    value: LimitValue


def with_limit(definition: UserDefinition, limit: str, value: int) -> UserDefinition:
    _check_known(limit, USER_LIMITS)
    return definition.with_limit(limit, value)


@route("GET /api/vhost-limits", "GET /api/vhost-limits/{vhost}", needs=MANAGEMENT)
async def list_vhost_limits(call: Call, vhost: str | None = None) -> list[Row]:
    if vhost is not None:
        if vhost not in call.node.known:
            raise missing("vhost", vhost)
        if vhost not in call.visible():
            text = "User not authorised to access virtual host"
            raise call.denied(text, "enter", NAMESPACE_KIND, vhost)
    rows = []
    for name in call.visible() if vhost is None else [vhost]:
        limits = call.node.known[name].limits
        values = {limit: getattr(limits, field) for limit, field in LIMIT_FIELDS.items()}
        if given := {limit: value for limit, value in values.items() if value is not None}:
            rows.append({"vhost": name, "value": given})
    return rows


@route("PUT /api/vhost-limits/{vhost}/{limit}")
async def put_vhost_limit(call: Call, vhost: str, limit: str, body: Limit) -> None:
    await _limit_vhost(call, vhost, limit, body.value)


@route("DELETE /api/vhost-limits/{vhost}/{limit}")
async def delete_vhost_limit(call: Call, vhost: str, limit: str) -> None:
    await _limit_vhost(call, vhost, limit, -1)


@route("GET /api/user-limits", "GET /api/user-limits/{user}", needs=MANAGEMENT)
async def list_user_limits(call: Call, user: str | None = None) -> list[Row]:
    users = call.node.users
    if user not in (None, call.user.name):
        call.node.require_admin(call.user)
    accounts = users.visible(call.user) if user is None else [users.find(user)]
    rows = await call.each(
        {"user": each.name, "value": each.definition.limits()} for each in accounts
    )
    return [each for each in rows if each["value"]]


@route("PUT /api/user-limits/{user}/{limit}")
async def put_user_limit(call: Call, user: str, limit: str, body: Limit) -> None:
    await _limit_user(call, user, limit, body.value)


@route("DELETE /api/user-limits/{user}/{limit}")
async def delete_user_limit(call: Call, user: str, limit: str) -> None:
    await _limit_user(call, user, limit, -1)


async def _limit_vhost(call: Call, vhost: str, limit: str, value: int) -> None:
    call.at_one_node()
    if vhost not in call.node.known:
        raise missing("vhost", vhost)
    _check_known(limit, LIMIT_FIELDS)
    change = {LIMIT_FIELDS[limit]: None if value < 0 else value}
    call.node.put_namespace(call.user, vhost, replace(call.node.known[vhost].limits, **change))
    await call.catalogue_durable()


async def _limit_user(call: Call, user: str, limit: str, value: int) -> None:
    call.at_one_node()
    users = call.node.users
    if user not in users.accounts:
        raise Invalid(f"no user {user!r}")
    changed = with_limit(users.find(user).definition, limit, value)
    await call.succeed(lambda done: users.put(call.user, user, changed, None, done))


def _check_known(limit: str, limits: Collection[str]) -> None:
    if limit not in limits:
        raise Invalid(f"{limit!r:.100} is not a limit; there are {', '.join(limits)}")
