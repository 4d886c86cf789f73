"""Policies and operator policies, which have the same routes under two names."""

from typing import Any

from msgspec import field

from broker.node import Client
from broker.policies import PolicyDefinition
from protocols.http.management.call import ADMINISTRATOR, POLICYMAKER, Call
from protocols.http.management.listing import Columns, Filter, Listed, in_vhosts, selected
from protocols.http.management.routes import Body, ManagementRoutes, Reply, Row, made

route = ManagementRoutes()


class PolicyDeclaration(Body):
    pattern: str
    definition: dict[str, Any]
    priority: int | None = None
    apply_to: str | None = field(default=None, name="apply-to")


def _serve(base: str, operator: bool) -> None:
    one, editor = f"{base}/{{vhost}}/{{policy}}", ADMINISTRATOR if operator else POLICYMAKER

    def named(client: Client) -> list[tuple[str, PolicyDefinition]]:
        policies = client.namespace.policies.visible(client, operator)
        return [(each.name, each) for each in sorted(policies, key=lambda each: each.priority)]

    @route(f"GET {base}", f"GET {base}/{{vhost}}")
    async def list_policies(call: Call, query: Filter, vhost: str | None = None) -> Listed:
        return await in_vhosts(call, query, vhost, named, _view)

    @route(f"GET {one}", needs=editor)
    async def get_policy(call: Call, vhost: str, policy: str, query: Columns) -> Row:
        client = call.vhost(vhost)
        found = client.namespace.policies.get(client, policy, operator)
        return selected(_view(client, found), query)

    @route(f"PUT {one}", needs=editor, audited=True)
    async def put_policy(call: Call, vhost: str, policy: str, body: PolicyDeclaration) -> Reply:
        client, scope = call.vhost(vhost), (body.apply_to or "all", body.priority or 0)
        definition = PolicyDefinition(policy, body.pattern, body.definition, *scope, operator)
        new = client.namespace.policies.put(client, definition)
        await _applied(call, client)
        return made(new)

    @route(f"DELETE {one}", needs=editor, audited=True)
    async def delete_policy(call: Call, vhost: str, policy: str) -> None:
        client = call.vhost(vhost)
        client.namespace.policies.delete(client, policy, operator)
        await _applied(call, client)


async def _applied(call: Call, client: Client) -> None:
    await call.succeed(lambda done: client.namespace.policies.when_applied(lambda: done(None)))


def _view(client: Client, policy: PolicyDefinition) -> Row:
    return {
        "vhost": client.namespace.name,
        "name": policy.name,
        "pattern": policy.pattern,
        "apply-to": policy.apply_to,
        "definition": policy.definition,
        "priority": policy.priority,
    }


_serve("/api/policies", operator=False)
_serve("/api/operator-policies", operator=True)
