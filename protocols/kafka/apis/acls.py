"""CreateAcls, DescribeAcls and DeleteAcls, on the ACLs of the client's namespace."""

from collections import defaultdict
from collections.abc import Mapping, Sized
from typing import Any, Final, TypedDict

from broker.access import CLUSTER, Acl, Right
from broker.errors import BrokerError, Invalid
from broker.shard import Future
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for, reason
from protocols.kafka.operations import Operation
from protocols.kafka.registry import serves
from protocols.kafka.schemas import acls as wire

MAX_ENTRIES: Final = 10_000  # ACLs or filters in one request, as in Apache Kafka
SLICE: Final = 100  # ACLs are stored or deleted so many at a time
ACL_WEIGHT: Final = 20  # for pacing, that costs as much for each as so many records
ANY: Final = 1
MATCH: Final = 2  # a filter's pattern type: every ACL that covers the name

# The core's word for each code, by the field of an ACL.
_WORDS: Final[dict[str, dict[int, Any]]] = {
    "resource_type": dict(
        enumerate(("topic", "group", "cluster", "transactional_id", "delegation_token", "user"), 2)
    ),
    "pattern_type": {wire.LITERAL: "literal", wire.PREFIXED: "prefixed"},
    "operation": {each.value: each.name.lower() for each in Operation},
    "permission": {2: "deny", 3: "allow"},
}
_CODES: Final = {word: code for words in _WORDS.values() for code, word in words.items()}


class _Resource(TypedDict):
    resource_type: int
    resource_name: str
    pattern_type: int


class _Entry(TypedDict):
    principal: str
    host: str
    operation: int
    permission_type: int


def _refuse_creations(
    request: wire.CreateAclsRequest, code: Code, text: str
) -> wire.CreateAclsResponse:
    refusal = wire.CreatedAcl(error_code=code, error_message=text)
    return wire.CreateAclsResponse(results=[refusal] * len(request.creations))


@serves(wire.CREATE_ACLS, refuse=_refuse_creations)
async def create_acls(
    call: Call[wire.CreateAclsResponse], request: wire.CreateAclsRequest
) -> wire.CreateAclsResponse:
    _check_change(call, request.creations)
    results: list[wire.CreatedAcl] = []
    for start in range(0, len(request.creations), SLICE):
        results += _create(call, request.creations[start : start + SLICE])
        await call.pace(SLICE * ACL_WEIGHT)
    await _stored(call)
    return wire.CreateAclsResponse(results=results)


def _create(call: Call[Any], creations: list[wire.NewAcl]) -> list[wire.CreatedAcl]:
    results = [wire.CreatedAcl(error_code=Code.NONE, error_message=None) for _ in creations]
    valid: list[tuple[Acl, wire.CreatedAcl]] = []
    for new, result in zip(creations, results, strict=True):
        try:
            valid.append((_decoded(new), result))
        except Invalid as error:
            result.error_code, result.error_message = Code.INVALID_REQUEST, reason(error)
    try:
        call.client.namespace.node.users.acls.add(call.client, [acl for acl, _ in valid])
    except BrokerError as error:
        for _, result in valid:
            result.error_code, result.error_message = code_for(error), reason(error)
    return results


@serves(wire.DESCRIBE_ACLS)
async def describe_acls(
    call: Call[wire.DescribeAclsResponse], request: wire.DescribeAclsRequest
) -> wire.DescribeAclsResponse:
    acls = call.client.namespace.node.users.acls.visible(call.client)
    by_resource: dict[tuple[str, str, str], list[Acl]] = defaultdict(list)
    for acl in (await _matching(call, request, acls)).values():
        by_resource[acl.resource_type, acl.name, acl.pattern_type].append(acl)
    resources = (
        wire.GuardedResource(**_resource(found[0]), acls=[wire.Grant(**_entry(it)) for it in found])
        for found in by_resource.values()
    )
    return wire.DescribeAclsResponse(resources=await call.each(resources))


def _refuse_deletions(
    request: wire.DeleteAclsRequest, code: Code, text: str
) -> wire.DeleteAclsResponse:
    refusal = wire.FilterResult(error_code=code, error_message=text)
    return wire.DeleteAclsResponse(filter_results=[refusal] * len(request.filters))


@serves(wire.DELETE_ACLS, refuse=_refuse_deletions)
async def delete_acls(
    call: Call[wire.DeleteAclsResponse], request: wire.DeleteAclsRequest
) -> wire.DeleteAclsResponse:
    """As in Kafka, every filter is matched before any ACL is deleted."""
    _check_change(call, request.filters)
    client, registry = call.client, call.client.namespace.node.users.acls
    results: list[wire.FilterResult] = []
    doomed: dict[str, Acl] = {}
    matches = 0
    for wanted in request.filters:
        try:
            found = await _matching(call, wanted, registry.of(client.shard.name))
        except Invalid as error:
            results.append(wire.FilterResult(error_code=code_for(error), error_message=str(error)))
            continue
        doomed |= found
        matches += len(found)
        if matches > len(doomed) + MAX_ENTRIES:
            text = f"the filters match the same ACLs over {MAX_ENTRIES} times"
            raise Refused(Code.POLICY_VIOLATION, text)
        deleted = await call.each(map(_deleted, found.values()))
        results.append(wire.FilterResult(error_code=0, error_message=None, matching_acls=deleted))
    # The right is asked for only once more: the ACL that gives it may be among the first to go.
    client.require(Right.ALTER, CLUSTER, "")
    ids = list(doomed)
    for start in range(0, len(ids), SLICE):
        registry.withdraw(client.user, client.shard.name, ids[start : start + SLICE])
        await call.pace(SLICE * ACL_WEIGHT)
    await _stored(call)
    return wire.DeleteAclsResponse(filter_results=results)


def _check_change(call: Call[Any], entries: Sized) -> None:
    call.client.require(Right.ALTER, CLUSTER, "")
    if len(entries) > MAX_ENTRIES:
        text = f"the request has {len(entries)} entries; the limit is {MAX_ENTRIES}"
        raise Refused(Code.POLICY_VIOLATION, text)


async def _stored(call: Call[Any]) -> None:
    """Wait until the change is durable, and in force on every node."""
    if error := await Future(call.client.namespace.node.after_catalogue):
        raise error


async def _matching(
    call: Call[Any], wanted: wire.DescribeAclsRequest, acls: Mapping[str, Acl]
) -> dict[str, Acl]:
    name, covering = wanted.resource_name_filter, wanted.pattern_type_filter == MATCH
    codes = {
        "resource_type": wanted.resource_type_filter,
        "pattern_type": ANY if covering else wanted.pattern_type_filter,
        "operation": wanted.operation,
        "permission": wanted.permission_type,
    }
    values = {field: _word(field, code) for field, code in codes.items() if code != ANY}
    texts = {"principal": wanted.principal_filter, "host": wanted.host_filter}
    texts["name"] = None if covering else name
    values = {field: text for field, text in texts.items() if text is not None} | values
    if len(values) == len(Acl.__struct_fields__):  # as tools name the ACLs that they delete
        id = Acl(**values).identifier()
        await call.pace()
        return {id: acls[id]} if id in acls else {}
    found = list(acls.items())
    for field, value in values.items():
        weight = len(found) // ACL_WEIGHT
        found = [each for each in found if getattr(each[1], field) == value]
        await call.pace(1 + weight)
    return {id: acl for id, acl in found if name is None or not covering or acl.covers(name)}


def _word(field: str, code: int) -> Any:
    if code not in _WORDS[field]:
        raise Invalid(f"{code} is not a valid {field.replace('_', ' ')} here")
    return _WORDS[field][code]


def _decoded(new: wire.NewAcl) -> Acl:
    acl = Acl(
        principal=new.principal,
        resource_type=_word("resource_type", new.resource_type),
        name=new.resource_name,
        pattern_type=_word("pattern_type", new.resource_pattern_type),
        operation=_word("operation", new.operation),
        permission=_word("permission", new.permission_type),
        host=new.host,
    )
    acl.check()
    return acl


def _resource(acl: Acl) -> _Resource:
    kind, pattern = _CODES[acl.resource_type], _CODES[acl.pattern_type]
    return {"resource_type": kind, "resource_name": acl.name, "pattern_type": pattern}


def _entry(acl: Acl) -> _Entry:
    return {
        "principal": acl.principal,
        "host": acl.host,
        "operation": _CODES[acl.operation],
        "permission_type": _CODES[acl.permission],
    }


def _deleted(acl: Acl) -> wire.DeletedAcl:
    return wire.DeletedAcl(error_code=0, error_message=None, **_resource(acl), **_entry(acl))
