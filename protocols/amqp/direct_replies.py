"""Direct reply-to: a private queue for each asking channel, which only its address reaches."""

import secrets
from typing import Final

from broker.delivery import Policy
from broker.node import Client
from broker.queues import Queue

REPLY_QUEUE: Final = "amq.rabbitmq.reply-to"
_PREFIX: Final = REPLY_QUEUE + "."


def is_reply_address(name: str) -> bool:
    return name.startswith(_PREFIX)


class DirectReplies:
    """An address cannot be guessed, so whoever knows one may reply to it."""

    def __init__(self) -> None:
        self._queues: dict[str, Queue] = {}

    def open(self, client: Client) -> Queue:
        """A queue whose name is its address."""
        name = _PREFIX + secrets.token_urlsafe(18)
        queue = self._queues[name] = client.namespace.queues.private(name, Policy(), False)
        return queue

    def close(self, client: Client, queue: Queue) -> None:
        del self._queues[queue.name]
        client.namespace.queues.remove(queue)

    def find(self, client: Client, address: str) -> Queue | None:
        queue = self._queues.get(address)
        return queue if queue is not None and queue.shard is client.shard else None
