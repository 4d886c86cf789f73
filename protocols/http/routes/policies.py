"""Policies and operator policies: settings for the queues and exchanges whose names match."""

from functools import partial
from typing import Any

from msgspec import Struct

from broker.policies import POLICY_KEYS, Policies, PolicyDefinition
from protocols.http import declarations
from protocols.http.call import Call
from protocols.http.declarations import PolicyFields
from protocols.http.operation import Routes
from protocols.http.paging import Listing, Page, page

route = Routes("Policies")


class PolicyView(Struct):
    """A policy. It governs `matches` things now, and its `inert` keys have no effect here."""

    name: str
    pattern: str
    apply_to: str
    priority: int
    definition: dict[str, Any]
    matches: int
    inert: list[str]


class KeyView(Struct):
    """A key of a definition. A policy with it does not apply to the types that it `excludes`."""

    key: str
    type: str
    choices: tuple[str, ...]
    operator: bool
    excludes: tuple[str, ...]
    meaning: str


def _view(policies: Policies, policy: PolicyDefinition) -> PolicyView:
    written = (policy.name, policy.pattern, policy.apply_to, policy.priority, policy.definition)
    return PolicyView(*written, policies.matches(policy), policy.inert_keys())


async def _list(call: Call, query: Listing, operator: bool) -> Page[PolicyView]:
    policies = call.client.namespace.policies
    visible = policies.visible(call.client, operator)
    return await page(call, visible, query, lambda each: each.name, partial(_view, policies))


def _get(call: Call, name: str, operator: bool) -> PolicyView:
    policies = call.client.namespace.policies
    return _view(policies, policies.get(call.client, name, operator))


async def _put(call: Call, name: str, body: PolicyFields, operator: bool) -> PolicyView:
    policy = declarations.put_policy(call.client, name, body, operator)
    await _applied(call)
    return _view(call.client.namespace.policies, policy)


async def _delete(call: Call, name: str, operator: bool) -> None:
    call.client.namespace.policies.delete(call.client, name, operator)
    await _applied(call)


async def _applied(call: Call) -> None:
    policies = call.client.namespace.policies
    await call.succeed(lambda done: policies.when_applied(partial(done, None)))


@route("GET /v1/policies")
async def list_policies(call: Call, query: Listing) -> Page[PolicyView]:
    """List the namespace's policies."""
    return await _list(call, query, operator=False)


@route("PUT /v1/policies/{policy}")
async def put_policy(call: Call, policy: str, body: PolicyFields) -> PolicyView:
    """Make a policy, or change the fields given. It is in force everywhere when this answers."""
    return await _put(call, policy, body, operator=False)


@route("GET /v1/policies/{policy}")
async def get_policy(call: Call, policy: str) -> PolicyView:
    """Show a policy."""
    return _get(call, policy, operator=False)


@route("DELETE /v1/policies/{policy}")
async def delete_policy(call: Call, policy: str) -> None:
    """Delete a policy. What it governed falls to the next policy that matches, if any."""
    await _delete(call, policy, operator=False)


@route("GET /v1/operator-policies")
async def list_operator_policies(call: Call, query: Listing) -> Page[PolicyView]:
    """List the namespace's operator policies."""
    return await _list(call, query, operator=True)


@route("PUT /v1/operator-policies/{policy}")
async def put_operator_policy(call: Call, policy: str, body: PolicyFields) -> PolicyView:
    """Make or change an operator policy: limits that no policy or argument can raise."""
    return await _put(call, policy, body, operator=True)


@route("GET /v1/operator-policies/{policy}")
async def get_operator_policy(call: Call, policy: str) -> PolicyView:
    """Show an operator policy."""
    return _get(call, policy, operator=True)


@route("DELETE /v1/operator-policies/{policy}")
async def delete_operator_policy(call: Call, policy: str) -> None:
    """Delete an operator policy."""
    await _delete(call, policy, operator=True)


@route("GET /v1/policy-keys")
async def list_policy_keys(call: Call) -> list[KeyView]:
    """List the keys that a policy's definition may have."""
    return [
        KeyView(name, key.type, key.choices, key.operator, key.excludes, key.meaning)
        for name, key in POLICY_KEYS.items()
        if name == key.name
    ]
