"""The policies of one namespace, kept in force on its queues, streams and exchanges."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Final, NamedTuple

from msgspec.structs import replace

from broker.access import MANAGEMENT_TAGS, Caller, Right, audit
from broker.arguments import STREAM
from broker.delivery import Policy
from broker.errors import Invalid, missing
from broker.policies.definition import PolicyDefinition, kind_of
from broker.policies.matching import Matcher
from broker.policies.precedence import merged, queue_settings, stream_configs
from broker.queues import Queue, QueueDefinition, Queues
from broker.routing import EXCHANGE, QUEUE, TOPIC, Exchange, Exchanges, Router
from broker.shard import keys
from broker.time import TurnBudget
from broker.topics import Topic, Topics

KIND: Final = "policy"
REROUTING_KEYS: Final = frozenset(
    {"alternate-exchange", "dead-letter-exchange", "dead-letter-routing-key", "dead-message-queue"}
)
POLICYMAKER: Final = "policymaker"

Governed = Queue | Topic | Exchange


class Applied(NamedTuple):
    """The names of the policies that govern something, and their definitions as one."""

    policy: str | None
    operator_policy: str | None
    definition: dict[str, Any]
    owner: str = ""  # of the policy


NOTHING: Final = Applied(None, None, {})


class Policies:
    def __init__(
        self, router: Router, exchanges: Exchanges, topics: Topics, queues: Queues
    ) -> None:
        self._shard = router.shard
        self._router = router
        self._exchanges = exchanges
        self._topics = topics
        self._queues = queues
        self._matchers = (Matcher(), Matcher())  # indexed by whether they are the operator's
        self._applied: dict[tuple[str, str], Applied] = {}  # by kind and name
        self._matches: Counter[tuple[bool, str | None]] = Counter()
        self._pass: Iterator[Governed] | None = None
        self._stale = False  # a policy has changed since the pass began
        self._waiters: list[Callable[[], None]] = []
        self._next_waiters: list[Callable[[], None]] = []
        queues.govern = self._govern_queue
        queues.streams.govern = self._govern_stream
        exchanges.govern = self._govern_exchange

    def load(self) -> Iterator[None]:
        """Runs before queues and exchanges are loaded, so that they load under their policies."""
        for _, value in self._shard.journal.load(keys.under(KIND)):
            policy = keys.unpack(value, PolicyDefinition)
            self._matchers[policy.operator].put(policy)
            yield
        for exchange in self._exchanges.by_name.values():
            self._govern_exchange(exchange)

    def load_streams(self) -> Iterator[None]:
        for topic in self._queues.streams.topics():
            self._govern_stream(topic)
            yield

    def defined(self, operator: bool) -> list[PolicyDefinition]:
        return sorted(self._matchers[operator], key=lambda each: each.name)

    def visible(self, client: Caller, operator: bool = False) -> list[PolicyDefinition]:
        if MANAGEMENT_TAGS.isdisjoint(client.user.tags):
            _require(client, operator=False)
        return self.defined(operator)

    def find(self, client: Caller, name: str, operator: bool = False) -> PolicyDefinition | None:
        _require(client, operator=False)
        return self._matchers[operator].get(name)

    def get(self, client: Caller, name: str, operator: bool = False) -> PolicyDefinition:
        policy = self.find(client, name, operator)
        if policy is None:
            raise missing(kind_of(operator), name)
        return policy

    def put(self, client: Caller, policy: PolicyDefinition) -> bool:
        """Make or replace a policy, and say whether it is new. Follow it with `when_applied`."""
        _require(client, policy.operator)
        policy.check()
        policy = _owned_by(client, policy)
        target = merged(policy.definition, {}).get("dead-message-queue")
        if target is not None and target in self._queues.streams:
            text = f"{target!r} is a stream, so it cannot be a dead-message-queue"
            raise Invalid(text, "setting", "definition")
        if policy.owner:
            self._check_targets(client, policy)
        matcher = self._matchers[policy.operator]
        before = matcher.get(policy.name)
        if policy != before:
            self._shard.check_room("policies", len(matcher) + (before is None))
            matcher.put(policy)
            self._shard.journal.put(_key(policy), keys.pack(policy))
            self._changed(client, policy, "set")
        return before is None

    def delete(self, client: Caller, name: str, operator: bool = False) -> None:
        """Follow it with `when_applied`."""
        _require(client, operator)
        policy = self.get(client, name, operator)
        self._matchers[operator].remove(name)
        self._shard.journal.delete(_key(policy))
        self._changed(client, policy, "deleted")

    def foresee(
        self, client: Caller, policy: PolicyDefinition, deleted: bool
    ) -> Iterator[tuple[Queue | Topic, dict[str, Any]]]:
        """Yield each queue and stream with the definition that a put or a delete would give it."""
        _require(client, policy.operator)
        policy.check()
        matchers = [each.copy() for each in self._matchers]
        if deleted:
            matchers[policy.operator].remove(policy.name)
        else:
            matchers[policy.operator].put(_owned_by(client, policy))
        streams = self._queues.streams
        for queue in list(self._queues.by_name.values()):
            yield queue, self._select(matchers, queue.name, queue.definition.type).definition
        for topic in [each for each in streams.topics() if not streams.by_name[each.name].attached]:
            yield topic, self._select(matchers, topic.name, STREAM).definition

    def when_applied(self, action: Callable[[], None]) -> None:
        """Run an action, in a later turn, once everything is in line with the changes so far."""
        if self._stale:
            self._next_waiters.append(action)
        elif self._pass is not None:
            self._waiters.append(action)
        else:
            self._shard.journal.soon(action)

    def applied(self, governed: Governed) -> Applied:
        return self._applied.get((governed.kind, governed.name), NOTHING)

    def settings_for(self, queue: Queue, declared: QueueDefinition) -> Policy:
        """The settings that would be in force if a queue were declared so."""
        definition = self.applied(queue).definition
        return queue_settings(queue.name, declared, definition) if definition else declared.policy

    def matches(self, policy: PolicyDefinition) -> int:
        """How many queues, streams and exchanges a policy governs."""
        return self._matches[policy.operator, policy.name]

    def rights_changed(self) -> None:
        """What a policy governs depends on its owner's rights."""
        if any(policy.owner for policy in self._matchers[False]):
            self._begin_pass()

    def _check_targets(self, client: Caller, policy: PolicyDefinition) -> None:
        """Refuse a route that the client could not have given to a queue or an exchange."""
        definition = merged(policy.definition, {})
        exchange = definition.get("dead-letter-exchange")
        routes = Policy(
            dead_letter_exchange=exchange,
            dead_letter_key=None if exchange is None else definition.get("dead-letter-routing-key"),
            dead_message_queue=definition.get("dead-message-queue"),
        )
        self._queues.check_policy(client, routes, None)
        if alternate := definition.get("alternate-exchange"):
            self._exchanges.check_alternate(client, alternate)

    def _permitted(self, policy: PolicyDefinition, name: str, type: str) -> bool:
        """A policy changes nothing that is denied to its owner, and drains only what they read."""
        if not policy.owner:
            return True
        owner = self._router.owner(policy.owner)
        kind = {STREAM: TOPIC, EXCHANGE: EXCHANGE}.get(type, QUEUE)
        if owner.denies(Right.ALTER_CONFIGS, kind, name):
            return False
        return REROUTING_KEYS.isdisjoint(policy.definition) or owner.may(Right.READ, kind, name)

    def _select(self, matchers: Sequence[Matcher], name: str, type: str) -> Applied:
        policy, operator = (each.best(name, type, self._permitted) for each in matchers)
        if policy is None and operator is None:
            return NOTHING
        return Applied(
            policy.name if policy else None,
            operator.name if operator else None,
            merged(policy.definition if policy else {}, operator.definition if operator else {}),
            policy.owner if policy else "",
        )

    def _changed(self, client: Caller, policy: PolicyDefinition, verb: str) -> None:
        audit(f"{policy.kind} {verb}", name=policy.name, by=client.user.name, at=self._shard.name)
        self._begin_pass()

    def _begin_pass(self) -> None:
        if not self._stale and self._pass is None:
            self._shard.journal.soon(self._carry_on)
        self._stale = True

    def _carry_on(self) -> None:
        """Do one turn of the pass. One that is under way ends first, so that no queue starves."""
        if self._pass is None:
            everything: list[Governed] = [
                *self._exchanges.by_name.values(),
                *self._queues.by_name.values(),
                *self._queues.streams.topics(),
            ]
            self._pass, self._stale = iter(everything), False
            self._waiters, self._next_waiters = self._next_waiters, []
        clock = self._shard.clock
        by_time, by_count = TurnBudget(1, clock), TurnBudget()
        by_time.begin(clock.now())
        for governed in self._pass:
            self._govern(governed)
            if by_time.spend() or by_count.spend():
                self._shard.journal.soon(self._carry_on)
                return
        self._pass = None
        if self._stale:
            self._shard.journal.soon(self._carry_on)
        for action in self._waiters:
            self._shard.journal.soon(action)
        self._waiters = []

    def _govern(self, governed: Governed) -> None:
        """Bring one thing into line, unless it has been deleted since the pass began."""
        if isinstance(governed, Queue):
            if not governed.closed and self._govern_queue(governed):
                self._queues.make_dead_message_queue(governed)
                governed.wake()
        elif isinstance(governed, Topic):
            if self._queues.streams.topic(governed.name) is governed:
                self._govern_stream(governed)
        elif self._exchanges.by_name.get(governed.name) is governed:
            self._govern_exchange(governed)

    def _govern_queue(self, queue: Queue) -> bool:
        """Returns whether its settings have changed."""
        declared = queue.definition
        definition = self._match(queue, None if queue.closed else declared.type)
        own = declared.policy
        if definition.get("dead-message-queue", "") in self._queues.streams:  # declared since
            del definition["dead-message-queue"]
        settings = queue_settings(queue.name, declared, definition) if definition else own
        route = settings.dead_letter_exchange, settings.dead_letter_key
        rerouted = route != (own.dead_letter_exchange, own.dead_letter_key)
        queue.policy_owner = self.applied(queue).owner if rerouted else None
        if queue.closed or settings == queue.policy:
            return False
        queue.apply(settings)
        return True

    def _govern_stream(self, topic: Topic) -> None:
        stream = self._queues.streams.by_name.get(topic.name)
        definition = self._match(topic, None if stream is None or stream.attached else STREAM)
        if stream is not None:
            self._topics.impose(topic, stream_configs(definition))

    def _govern_exchange(self, exchange: Exchange) -> None:
        exists = self._exchanges.by_name.get(exchange.name) is exchange
        definition = self._match(exchange, EXCHANGE if exists else None)
        alternate = exchange.definition.alternate
        if alternate is None:
            alternate = definition.get("alternate-exchange")
        if alternate != exchange.alternate:
            exchange.alternate = alternate
            self._router.changed()

    def _match(self, governed: Governed, type: str | None) -> dict[str, Any]:
        """Note which policies govern something of a type, or with None that none does."""
        place = (governed.kind, governed.name)
        self._count(self._applied.pop(place, NOTHING), -1)
        if type is None:
            return {}
        applied = self._select(self._matchers, governed.name, type)
        if applied is NOTHING:
            return {}
        self._applied[place] = applied
        self._count(applied, 1)
        return applied.definition

    def _count(self, applied: Applied, change: int) -> None:
        for place in (False, applied.policy), (True, applied.operator_policy):
            if place[1] is not None:
                self._matches[place] += change
                if not self._matches[place]:
                    del self._matches[place]


def _key(policy: PolicyDefinition) -> bytes:
    return keys.key(KIND, int(policy.operator), policy.name)


def _owned_by(client: Caller, policy: PolicyDefinition) -> PolicyDefinition:
    return replace(policy, owner="" if client.user.admin else client.key)


def _require(client: Caller, operator: bool) -> None:
    """Refuse a client that may not work on policies, or, with `operator`, change the operator's."""
    user = client.user
    if not user.admin and (operator or POLICYMAKER not in user.tags):
        needed = "an admin" if operator else f"an admin, and lacks the tag {POLICYMAKER}"
        raise client.denied(f"user {user.name!r} is not {needed}", kind_of(operator), "")
