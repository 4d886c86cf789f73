"""DescribeClientQuotas and AlterClientQuotas."""

from collections import Counter
from typing import Final

from broker.access import CLUSTER, CONSUME_QUOTA, PUBLISH_QUOTA, Entity, Right
from broker.errors import BrokerError, Invalid
from protocols.kafka.apis.credentials import CHANGE_WEIGHT
from protocols.kafka.call import Call
from protocols.kafka.codes import Code
from protocols.kafka.errors import Refused, code_for, reason
from protocols.kafka.registry import serves
from protocols.kafka.schemas import quotas as wire

TYPES: Final = ("user", "client-id", "ip")  # in the order of an `Entity`
KEYS: Final = {
    PUBLISH_QUOTA: "producer_byte_rate",
    CONSUME_QUOTA: "consumer_byte_rate",
}  # others are the same
NAMES: Final = {key: name for name, key in KEYS.items()}
EXACT, DEFAULT, ANY = range(3)  # how a filter matches a name


@serves(wire.DESCRIBE_CLIENT_QUOTAS)
async def describe(
    call: Call[wire.DescribeClientQuotasResponse], request: wire.DescribeClientQuotasRequest
) -> wire.DescribeClientQuotasResponse:
    visible = call.client.namespace.node.client_quotas.visible(call.client)
    wanted = _filter(request.components)
    entries = await call.each(
        _entry(entity, values) if _matches(entity, wanted, request.strict) else None
        for entity, values in visible
    )
    return wire.DescribeClientQuotasResponse(entries=[each for each in entries if each])


def _filter(components: list[wire.Component]) -> dict[str, str | None]:
    """The name that each type must have, as an `Entity` writes it, or None for any."""
    wanted: dict[str, str | None] = {}
    for each in components:
        kind = each.entity_type
        if kind not in TYPES:
            code = Code.UNSUPPORTED_VERSION if kind else Code.INVALID_REQUEST
            raise Refused(code, _unknown_type(kind))
        if kind in wanted:
            raise Invalid(f"the filter has the entity type {kind} twice")
        if each.match_type not in (EXACT, DEFAULT, ANY):
            raise Invalid(f"the match type {each.match_type} is unknown")
        if (each.match_type == EXACT) != (each.match is not None):
            raise Invalid("a filter has a name if its match is exact, and only then")
        wanted[kind] = "" if each.match_type == DEFAULT else each.match
    if "ip" in wanted and len(wanted) > 1:
        raise Invalid("a filter on ip cannot also be on user or client-id")
    return wanted


def _matches(entity: Entity, wanted: dict[str, str | None], strict: bool) -> bool:
    parts = _parts(entity)
    fits = all(kind in parts and name in (None, parts[kind]) for kind, name in wanted.items())
    return fits and (not strict or len(parts) == len(wanted))


def _parts(entity: Entity) -> dict[str, str]:
    return {kind: name for kind, name in zip(TYPES, entity, strict=True) if name is not None}


def _entry(entity: Entity, values: dict[str, float]) -> wire.DescribedEntry:
    parts = _parts(entity).items()
    return wire.DescribedEntry(
        entity=[wire.EntityPart(entity_type=k, entity_name=name or None) for k, name in parts],
        values=[wire.Value(key=KEYS.get(k, k), value=float(v)) for k, v in values.items()],
    )


def _refuse(
    request: wire.AlterClientQuotasRequest, code: Code, text: str
) -> wire.AlterClientQuotasResponse:
    entries = [_refusal(each, code, text) for each in request.entries]
    return wire.AlterClientQuotasResponse(entries=entries)


def _refusal(alteration: wire.Alteration, code: Code, text: str) -> wire.AlteredEntry:
    return wire.AlteredEntry(error_code=code, error_message=text, entity=alteration.entity)


@serves(wire.ALTER_CLIENT_QUOTAS, refuse=_refuse)
async def alter(
    call: Call[wire.AlterClientQuotasResponse], request: wire.AlterClientQuotasRequest
) -> wire.AlterClientQuotasResponse:
    client = call.client
    quotas = client.namespace.node.client_quotas
    client.require(Right.ALTER_CONFIGS, CLUSTER, "")
    named = Counter(await call.each(map(_identity, request.entries)))

    def altered(alteration: wire.Alteration) -> wire.AlteredEntry:
        try:
            if named[_identity(alteration)] > 1:
                raise Invalid("a request may change an entity only once")
            apply = quotas.check if request.validate_only else quotas.alter
            apply(client, _entity(alteration.entity), _changes(alteration.ops))
        except BrokerError as error:
            return _refusal(alteration, code_for(error), reason(error))
        return wire.AlteredEntry(entity=alteration.entity)

    entries = await call.each(map(altered, request.entries), CHANGE_WEIGHT)
    await call.catalogue_durable()
    return wire.AlterClientQuotasResponse(entries=entries)


def _identity(alteration: wire.Alteration) -> frozenset[tuple[str, str | None]]:
    return frozenset((each.entity_type, each.entity_name) for each in alteration.entity)


def _entity(parts: list[wire.EntityPart]) -> Entity:
    names: dict[str, str] = {}
    for each in parts:
        if each.entity_type not in TYPES:
            raise Invalid(_unknown_type(each.entity_type))
        if each.entity_type in names or each.entity_name == "":
            raise Invalid(f"the entity's {each.entity_type} is empty, or is given twice")
        names[each.entity_type] = each.entity_name or ""
    return Entity(*map(names.get, TYPES))


def _changes(ops: list[wire.Op]) -> dict[str, float | None]:
    changes = {NAMES.get(op.key, op.key): None if op.remove else op.value for op in ops}
    if len(changes) < len(ops):
        raise Invalid("an entity's quota may be changed only once in a request")
    if ours := KEYS.keys() & {op.key for op in ops}:
        raise Invalid(f"Kafka's name for {min(ours)} is {KEYS[min(ours)]}")
    return changes


def _unknown_type(kind: str) -> str:
    return f"the entity type {kind!r:.100} is not one of {', '.join(TYPES)}"
