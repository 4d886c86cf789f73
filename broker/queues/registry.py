"""The queues of one namespace: making, finding, changing and deleting them."""

import secrets
from collections.abc import Callable, Iterator
from typing import Final

from msgspec.structs import replace

from broker.access import Caller, Right
from broker.arguments import CLASSIC
from broker.delivery import REJECT_PUBLISH, DeadLetterRouter, Policy
from broker.errors import Conflict, Invalid, Unavailable, missing
from broker.messages import DOTTED_MESH, MESH, check_name
from broker.queues.definition import QueueDefinition, StoredQueue
from broker.queues.queue import Queue
from broker.queues.streams import Streams
from broker.routing import EXCHANGE, QUEUE, Exchanges, Router
from broker.shard import keys
from broker.topics import Topics

KIND: Final = "queue"
GENERATED_PREFIX: Final = "amq.gen-"


class Queues:
    def __init__(self, router: Router, exchanges: Exchanges, topics: Topics) -> None:
        self.shard = router.shard
        self.by_name: dict[str, Queue] = {}
        self.by_id: dict[int, Queue] = {}  # the private ones too
        self.streams = Streams(router, topics, self.by_name)
        self.dead_letters = DeadLetterRouter(router, self.dead_message_queue)
        self.default_type = CLASSIC  # the namespace's `default_queue_type`
        # The policies set this. It is told of each named queue that is made, changed or deleted.
        self.govern: Callable[[Queue], object] = lambda _: None
        self._router = router
        self._exchanges = exchanges
        self._owned: dict[Caller, dict[Queue, None]] = {}  # those that end with their connection
        router.find_queue = self.by_name.get

    def load(self) -> Iterator[None]:
        for _, value in self.shard.journal.load(keys.under(KIND)):
            stored = keys.unpack(value, StoredQueue)
            queue = self._add(stored.name, stored.id, stored.definition, True)
            queue.owner = stored.owner
            self.by_name[queue.name] = queue
            self.govern(queue)
            queue.load()
            yield

    def close(self) -> None:
        for queue in list(self.by_id.values()):
            queue.close(Unavailable("the namespace is closing"))

    def visible(self, client: Caller) -> list[Queue]:
        return [queue for name, queue in sorted(self.by_name.items()) if client.sees(QUEUE, name)]

    def get(self, client: Caller, name: str, right: Right | None) -> Queue:
        """The queue, for a client with that right to it, or with None any right."""
        queue = self.by_name.get(name)
        right = right or Right.DESCRIBE
        if queue is None:
            client.require(right, QUEUE, name)
            raise missing(QUEUE, name)
        queue.require(client, right)
        return queue

    def taken(self, name: str) -> bool:
        """Whether a queue or a stream has this name, so that `create` would fail."""
        queue = self.by_name.get(name)
        return name in self.streams if queue is None else not queue.placeholder

    def type_for(self, name: str, durable: bool, exclusive: bool, auto_delete: bool) -> str:
        """The type that a declaration means if it gives none.

        What it meant for a queue when that was made, it goes on meaning if the default changes.
        """
        if exclusive or auto_delete or not durable:
            return CLASSIC
        queue = self.by_name.get(name)
        if queue is not None and queue.definition.type == queue.definition.default_type:
            return queue.definition.type if self.taken(name) else self.default_type
        return self.default_type

    def create(
        self, client: Caller, name: str, definition: QueueDefinition, owned: bool = False
    ) -> Queue:
        """An empty name is generated. An `owned` queue is exclusive to the client's connection."""
        anonymous = owned and not name and not client.permissions.only_expressions
        name = check_name(QUEUE, name or GENERATED_PREFIX + secrets.token_urlsafe(16))
        if not anonymous:
            client.require(Right.MANAGE, QUEUE, name)
        if self.taken(name):
            raise Conflict(f"queue {name!r} exists", QUEUE, name)
        self.check_policy(client, definition.policy, name)
        if not anonymous and _dead_letter_target(definition.policy):
            client.require(Right.READ, QUEUE, name)
        others = len(self.by_name) - (name in self.by_name)
        self.shard.quotas.check("max_queues", others + self._lacks(definition.policy))
        self.shard.check_room("queues", others + 1)
        if name in self.by_name:
            self.remove(self.by_name[name])
        if definition.arguments:
            definition = replace(definition, default_type=self.default_type)
        queue = self._declare(name, definition, definition.durable and not owned, client.key)
        if owned:
            queue.exclusive_to = client
            self._owned.setdefault(client, {})[queue] = None
        return queue

    def update(self, client: Caller, queue: Queue, definition: QueueDefinition) -> None:
        """Change a queue's policy. Its durability and priorities are fixed."""
        queue.require(client, Right.MANAGE)
        old = queue.definition
        same_priorities = definition.policy.max_priority == old.policy.max_priority
        if definition.durable != old.durable or not same_priorities:
            text = f"the durability and priorities of queue {queue.name!r} cannot change"
            raise Conflict(text, QUEUE, queue.name)
        self.check_policy(client, definition.policy, queue.name)
        if _dead_letter_target(definition.policy) not in (None, _dead_letter_target(old.policy)):
            queue.require(client, Right.READ)
        queue.definition, queue.owner, queue.implied = definition, client.key, False
        queue.apply(definition.policy)
        self.govern(queue)
        self._save(queue)
        queue.wake()

    def delete(
        self, client: Caller, name: str, if_unused: bool = False, if_empty: bool = False
    ) -> int:
        """Returns how many messages it held, besides the unacknowledged."""
        queue = self.get(client, name, Right.MANAGE)
        count = queue.unclaimed
        if if_unused and queue.consumers:
            raise Conflict(f"queue {name!r} is in use", QUEUE, name)
        if if_empty and count:
            raise Conflict(f"queue {name!r} is not empty", QUEUE, name)
        self.remove(queue)
        return count

    def private(self, name: str, policy: Policy, durable: bool, id: int | None = None) -> Queue:
        """A queue that only its creator can reach. The creator stores its id, to load it again."""
        definition = QueueDefinition(policy, durable)
        queue = self._add(name, id or self.shard.new_id(durable), definition, durable)
        queue.private = True
        if id is not None:
            queue.load()
        return queue

    def remove(self, queue: Queue) -> None:
        """Delete a queue, named or private, without any checks."""
        if self.by_id.pop(queue.id, None) is None:
            return
        self.shard.discards["queue_deleted"] += queue.unclaimed
        if self._router.tracer is not None:
            self._router.tracer.emptied(queue, "queue_deleted", queue.unclaimed)
        if not queue.private:
            del self.by_name[queue.name]
            self._router.changed()
            if queue.durable:
                self.shard.journal.delete(keys.key(KIND, queue.id))
        if queue.exclusive_to is not None:
            self._owned.get(queue.exclusive_to, {}).pop(queue, None)
        self._exchanges.unbind_all(queue)
        queue.erase()
        if not queue.private:
            self.govern(queue)

    def remove_owned(self, client: Caller) -> None:
        """Delete the queues that end with a connection."""
        for queue in self._owned.pop(client, {}):
            self.remove(queue)

    def dead_message_queue(self, name: str) -> Queue:
        queue = self.by_name.get(name)
        if queue is None:
            queue = self._declare(name, QueueDefinition(Policy(overflow=REJECT_PUBLISH)), True, "")
            queue.implied = True
        return queue

    def make_dead_message_queue(self, queue: Queue) -> None:
        """Make the dead message queue that a queue's settings name, if there is none."""
        if queue.policy.dead_message_queue is not None:
            self.dead_message_queue(queue.policy.dead_message_queue)

    def check_policy(self, client: Caller, policy: Policy, queue: str | None) -> None:
        """Refuse a wrong policy, or a dead-letter target that the client may not write to."""
        policy.check()
        target, exchange = policy.dead_message_queue, policy.dead_letter_exchange
        if target is not None:
            if check_name(QUEUE, target) == queue:
                text = f"queue {queue!r} cannot be its own dead_message_queue"
                raise Invalid(text, "setting", "dead_message_queue")
            client.require(Right.SEND, QUEUE, target)
            if target in self.streams:
                text = f"{target!r} is a stream, so it cannot be a dead_message_queue"
                raise Invalid(text, "setting", "dead_message_queue")
            if self._lacks(policy):
                self.shard.check_room("queues", len(self.by_name) + 1)
        elif exchange not in (None, "", MESH, DOTTED_MESH):
            client.require(Right.WRITE, EXCHANGE, exchange or "")
        elif exchange is not None and client.permissions.only_expressions:
            client.require(Right.WRITE, EXCHANGE, exchange)
        elif exchange is not None and policy.dead_letter_key is not None:
            self._router.check_writer(client, exchange, policy.dead_letter_key)

    def _lacks(self, policy: Policy) -> bool:
        """Whether the policy's dead message queue has yet to be made."""
        target = policy.dead_message_queue
        return target is not None and target not in self.by_name

    def _declare(self, name: str, definition: QueueDefinition, durable: bool, owner: str) -> Queue:
        queue = self._add(name, self.shard.new_id(durable), definition, durable)
        queue.owner = owner
        self.by_name[name] = queue
        self._router.changed()
        self.govern(queue)
        self._save(queue)
        return queue

    def _add(self, name: str, id: int, definition: QueueDefinition, durable: bool) -> Queue:
        queue = self.by_id[id] = Queue(self, name, id, definition, durable)
        return queue

    def _save(self, queue: Queue) -> None:
        if queue.durable:
            stored = StoredQueue(queue.id, queue.name, queue.owner, queue.definition)
            self.shard.journal.put(keys.key(KIND, queue.id), keys.pack(stored))
        self.make_dead_message_queue(queue)


def _dead_letter_target(policy: Policy) -> tuple[str | None, ...] | None:
    """Where dead messages go, if anywhere. As in RabbitMQ, setting it needs read permission."""
    targets = (policy.dead_message_queue, policy.dead_letter_exchange)
    return None if targets == (None, None) else (*targets, policy.dead_letter_key)
