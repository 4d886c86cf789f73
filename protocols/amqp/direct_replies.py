"""Direct reply-to: a private queue for each asking channel, which only its address reaches."""

from __future__ import annotations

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
    """An address cannot be guessed, so having been sent it is the right to reply."""

    def __init__(self) -> None:
        self._queues: dict[str, Queue] = {}

    def open(self, client: Client) -> Queue:
        """A queue whose name is its address."""
        queue = client.namespace.queues.private(
            _PREFIX + secrets.token_urlsafe(18), Policy(), False
        )
        self._queues[queue.name] = queue
        return queue

    def close(self, client: Client, queue: Queue) -> None:
        del self._queues[queue.name]
        client.namespace.queues.remove(queue)

    def find(self, client: Client, address: str) -> Queue | None:
        queue = self._queues.get(address)
        return queue if queue is not None and queue.shard is client.shard else None
