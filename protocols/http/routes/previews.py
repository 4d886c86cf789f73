"""What a change would do, asked before it is made: the messages it drops, and likely slips."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Final, Literal

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from broker import messages, policies, queues, topics
from broker.access import Right
from broker.arguments import POLICY_FIELDS
from broker.delivery import Policy
from broker.messages import Slip
from broker.queues import Queue
from broker.routing import QUEUE, TOPIC
from broker.shared_groups import GroupDefinition
from protocols.http import declarations
from protocols.http.call import Call
from protocols.http.declarations import (
    GroupFields,
    PolicyFields,
    QueueFields,
    Text,
    TopicFields,
    merged,
)
from protocols.http.operation import Routes

route = Routes("Previews")

_SPELLERS: Final[dict[str, Callable[[str], Slip | None]]] = {
    "pattern": messages.pattern_slip,
    "binding_key": messages.binding_key_slip,
    "tags": messages.tags_slip,
}


class Preview(Struct, kw_only=True):
    """The messages that a PUT of this body would drop now. Unless `exact`, there may be more.

    `dead_lettered` says that all would go to a dead message queue or a dead-letter exchange.
    """

    dropped: int = 0
    exact: bool = True
    dead_lettered: bool = False
    warnings: list[str]


class PolicyChange(PolicyFields, kw_only=True):
    """The body of a PUT, or with `delete` the policy's removal."""

    delete: bool = False


class Spelling(Struct):
    text: Annotated[list[Text], Meta(max_length=1000)]
    kind: Literal["pattern", "binding_key", "tags"] = "pattern"


class SlipView(Struct):
    text: str
    problem: str
    meant: str


class Slips(Struct):
    slips: list[SlipView]


@route("POST /v1/queues/{queue}/preview")
async def preview_queue(call: Call, queue: str, body: QueueFields) -> Preview:
    """Say what a PUT of this body would drop, and change nothing."""
    client, registry = call.client, call.client.namespace.queues
    client.require(Right.MANAGE, QUEUE, queue)
    found = registry.by_name.get(queue)
    old = (declarations.NEW_QUEUE if found is None else found.definition).policy
    new = merged(old, body)
    new.check()
    warnings = [*_slips(queue, body.subscriptions), *_ineligible(old, new)]
    if found is None:
        return Preview(warnings=warnings)
    warnings += _queue_warnings(found, old, new)
    new = client.namespace.policies.settings_for(found, replace(found.definition, policy=new))
    losses = await call.task(queues.losses_under(found, new))
    return Preview(
        dropped=losses.messages,
        exact=losses.exact,
        dead_lettered=losses.dead_lettered,
        warnings=warnings,
    )


@route("POST /v1/topics/{topic}/preview")
async def preview_topic(call: Call, topic: str, body: TopicFields) -> Preview:
    """Say what a PUT of this body would delete, and change nothing."""
    call.client.require(Right.ALTER_CONFIGS, TOPIC, topic)
    found, warnings = call.client.namespace.topics.get(topic), [*_slips(topic, body.subscriptions)]
    config = declarations.topic_config(call.client, found, body)
    if found is None:
        return Preview(warnings=warnings)
    held = sum(map(topics.record_count, found.partitions))
    compacts = held > 0 and config.compact and not found.config.compact
    if compacts:
        warnings.append(f"compaction will keep only each key's last record, of the {held:,} here")
    if held and body.partitions is not UNSET and body.partitions > len(found.partitions):
        warnings.append("partitions cannot be removed, and a key's new records may go to another")
    dropped = await call.task(topics.losses_under(found, config))
    return Preview(dropped=dropped, exact=not compacts, warnings=warnings)


@route("POST /v1/topics/{topic}/groups/{group}/preview")
async def preview_group(call: Call, topic: str, group: str, body: GroupFields) -> Preview:
    """Warn of what a PUT of this body would do to a shared group, and change nothing."""
    client, namespace = call.client, call.client.namespace
    opened = namespace.topics.open(client, topic, Right.READ)
    found = namespace.shared_groups.get(client, opened, group)
    old = GroupDefinition() if found is None else found.definition
    slip = None if body.tags is UNSET else messages.tags_slip(body.tags)
    warnings = [*_texts([slip]), *_ineligible(old.policy, merged(old.policy, body))]
    before, after = old.wanted_tags(), merged(old, body).wanted_tags()
    if found is None or not found.backlog or not after or (before and before <= after):
        return Preview(warnings=warnings)
    text = f"of the {found.backlog:,} messages that wait, any without these tags will be skipped"
    return Preview(exact=False, warnings=[*warnings, text])


@route("POST /v1/policies/{policy}/preview")
async def preview_policy(call: Call, policy: str, body: PolicyChange) -> Preview:
    """Say what setting or deleting a policy would drop from all queues, and change nothing."""
    return await _preview_policy(call, policy, body, operator=False)


@route("POST /v1/operator-policies/{policy}/preview")
async def preview_operator_policy(call: Call, policy: str, body: PolicyChange) -> Preview:
    """Say what setting or deleting an operator policy would drop, and change nothing."""
    return await _preview_policy(call, policy, body, operator=True)


async def _preview_policy(call: Call, name: str, body: PolicyChange, operator: bool) -> Preview:
    client, registry = call.client, call.client.namespace.policies
    if body.delete:
        policy = registry.get(client, name, operator)
    else:
        policy = declarations.changed_policy(client, name, body, operator)
    preview = Preview(warnings=[])
    for governed, definition in registry.foresee(client, policy, body.delete):
        if definition != registry.applied(governed).definition:
            losses = await call.task(policies.losses_under(governed, definition))
            if losses.messages:
                so_far = preview.dead_lettered or not preview.dropped
                preview.dead_lettered = so_far and losses.dead_lettered
            preview.dropped += losses.messages
            preview.exact &= losses.exact
        await call.pace()
    if not body.delete:
        preview.warnings += [f"{key} has no effect here" for key in policy.inert_keys()]
    return preview


@route("GET /v1/spelling")
async def check_spelling(call: Call, query: Spelling) -> Slips:
    """Find what is valid but probably not meant, such as MQTT's `#` in a pattern."""
    slips = await call.each(map(_SPELLERS[query.kind], query.text))
    return Slips([SlipView(*slip) for slip in slips if slip])


def _texts(slips: Iterable[Slip | None]) -> Iterator[str]:
    return (str(slip) for slip in slips if slip)


def _slips(name: str, patterns: list[str] | UnsetType | None) -> Iterator[str]:
    given = patterns if isinstance(patterns, list) else []
    return _texts([messages.name_slip(name), *map(messages.pattern_slip, given)])


def _ineligible(old: Policy, new: Policy) -> Iterator[str]:
    if new.dead_message_queue not in (None, old.dead_message_queue) and new.respect_dmq_eligible:
        yield (
            f"only messages sent with x-dmq-eligible will reach {new.dead_message_queue!r}; "
            "other dead ones are discarded, unless respect_dmq_eligible is off"
        )


def _queue_warnings(queue: Queue, old: Policy, new: Policy) -> Iterator[str]:
    if new.expires_ms not in (None, old.expires_ms) and queue.held:
        yield f"once it goes unused, the queue is deleted with its {queue.held:,} messages"
    # A queue that AMQP declared goes on matching that declaration, whatever is changed here.
    outdated = [
        name
        for name, field in POLICY_FIELDS.items()
        if getattr(old, field) not in (None, getattr(new, field), getattr(Policy(), field))
    ]
    if outdated and not queue.definition.arguments:
        yield (
            f"AMQP clients that declare this queue with the old {', '.join(outdated)} "
            "will be refused with 406 PRECONDITION_FAILED"
        )
