"""Roles, Kafka's ACLs, and what the caller may do with a name."""

from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from broker.access import GROUP, Acl, RoleDefinition, declared, warnings
from protocols.http.call import Call
from protocols.http.declarations import GrantFields, RoleFields, merged
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page

route = Routes("Roles and ACLs")


class GrantView(GrantFields, kw_only=True):
    """What a user or a role is granted. An import may hold text that a PUT would refuse."""

    admin: bool
    read: tuple[str, ...]
    write: tuple[str, ...]
    manage: tuple[str, ...]
    describe: tuple[str, ...]
    roles: tuple[str, ...]
    tags: tuple[str, ...]


class RoleView(GrantView, kw_only=True):
    """`warnings` are about patterns that can only be mistakes."""

    name: str
    namespace: str | None
    warnings: list[str]


class AclView(Acl, frozen=True, kw_only=True):
    id: str


class Resource(Struct):
    """The name need not exist. The cluster has none."""

    kind: Literal["queue", "topic", "exchange", "subject", "group", "transactional_id", "cluster"]
    name: str = ""


class HeldRights(Struct):
    rights: list[str]


def _role_view(role: tuple[str, RoleDefinition]) -> RoleView:
    name, definition = role
    return RoleView(**asdict(definition), name=name, warnings=warnings(definition))


def _acl_view(acl: Acl) -> AclView:
    return AclView(**asdict(acl), id=acl.identifier())


@route("GET /v1/roles")
async def list_roles(call: Call, query: Listing) -> Page[RoleView]:
    """List the roles. A user who is not an admin sees only their own."""
    roles = call.node.users.roles
    visible = [(name, roles.find(name)) for name in roles.visible(call.user)]
    return await page(call, visible, query, lambda each: each[0], _role_view)


@route("PUT /v1/roles/{role}")
async def put_role(call: Call, role: str, body: RoleFields) -> RoleView:
    """Make a role, or change the fields given. Those who have it are affected at once."""
    roles = call.node.users.roles
    definition = merged(roles.by_name.get(role, RoleDefinition()), body)
    roles.put(call.user, role, definition)
    await call.catalogue_durable()
    return _role_view((role, definition))


@route("GET /v1/roles/{role}")
async def get_role(call: Call, role: str) -> RoleView:
    """Show a role."""
    if role not in call.user.roles:
        call.node.require_admin(call.user)
    return _role_view((role, call.node.users.roles.find(role)))


@route("DELETE /v1/roles/{role}")
async def delete_role(call: Call, role: str) -> None:
    """Delete a role, and take it from the users and roles that have it."""
    call.node.users.roles.delete(call.user, role)
    await call.catalogue_durable()


@route("GET /v1/acls")
async def list_acls(call: Call, query: Listing) -> Page[AclView]:
    """List the namespace's ACLs. The search is over each one's principal, type and name."""
    acls = list(call.node.users.acls.visible(call.client).values())
    return await page(call, acls, query, _listed_as, _acl_view)


def _listed_as(acl: Acl) -> str:
    fields = (acl.resource_type, acl.name, acl.pattern_type, acl.operation, acl.permission)
    return " ".join((acl.principal, *fields, acl.host))


@route("POST /v1/acls")
async def add_acl(call: Call, body: Acl) -> AclView:
    """Add an ACL, unless it is there already."""
    acl = declared(body)
    call.node.users.acls.add(call.client, [acl])
    await call.catalogue_durable()
    return _acl_view(acl)


@route("DELETE /v1/acls/{id}")
async def delete_acl(call: Call, id: str) -> None:
    """Delete an ACL."""
    call.node.users.acls.remove(call.client, id)
    await call.catalogue_durable()


@route("GET /v1/rights")
async def get_rights(call: Call, query: Resource) -> HeldRights:
    """Say what the caller may do with one name."""
    client = call.client
    if query.kind == GROUP:
        held = client.namespace.groups.rights(client, query.name)
        owned = [right.name.lower() for right in held]
        return HeldRights(owned + ["manage"] * ("manage" in client.rights(GROUP, query.name)))
    return HeldRights(client.rights(query.kind.replace("_", " "), query.name))
