"""Shared subscriptions: each is a private queue, from which the member sessions consume."""

from __future__ import annotations

from typing import TYPE_CHECKING

from broker.delivery import Delivery, Policy
from broker.messages import SubscriptionOptions
from broker.queues import Queue, Queues
from broker.routing import Router
from broker.sessions.records import SHARE, StoredShare
from broker.shard import Shard, keys

if TYPE_CHECKING:
    from broker.sessions.session import Session


class Share:
    """It collects what any of its members may read, and lasts while it has one."""

    def __init__(self, text: str, queue: Queue) -> None:
        self.text = text
        self.queue = queue
        self.members: dict[Session, SubscriptionOptions] = {}
        queue.live_only = True

    def pass_on(self, delivery: Delivery, router: Router) -> None:
        """Give a message that one member may not read to a member who may."""
        shard, subject = self.queue.shard, delivery.envelope.address.subject
        owners = {one: router.owner(one.key) for one in self.members}
        allowed = [one for one, owner in owners.items() if router.may_receive(owner, subject)]
        if allowed:
            session = min(allowed, key=lambda each: (each.inflight is None, each.queue.ready))
            hand_over(delivery, session, self.members[session])
        else:
            shard.discards["denied"] += 1
            if router.tracer is not None:
                router.tracer.discarded(self.queue, delivery, "denied", "")
            delivery.ack()


def hand_over(delivery: Delivery, session: Session, options: SubscriptionOptions) -> None:
    """Move a message to a member's own queue, in one commit."""
    envelope = delivery.envelope
    delivery.ack()
    session.queue.offer(envelope, options, True)


class Shares:
    def __init__(self, shard: Shard, queues: Queues) -> None:
        self.by_text: dict[str, Share] = {}
        self._shard = shard
        self._queues = queues

    def load(self) -> None:
        """Follow it with `prune`, once the sessions have joined."""
        shard = self._shard
        for key, value in shard.journal.load(keys.under(SHARE)):
            stored = keys.unpack(value, StoredShare)
            queue = self._queues.private(stored.text, stored.policy, True, keys.number_at(key))
            self.by_text[stored.text] = Share(stored.text, queue)

    def prune(self) -> None:
        for share in [each for each in self.by_text.values() if not each.members]:
            self._remove(share)

    def join(self, text: str, session: Session, options: SubscriptionOptions) -> Share:
        share = self.by_text.get(text)
        if share is None:
            share = self.by_text[text] = self._create(text, session.queue.policy)
        share.members[session] = options
        return share

    def leave(self, share: Share, session: Session) -> None:
        del share.members[session]
        if not share.members:
            self._remove(share)

    def _create(self, text: str, policy: Policy) -> Share:
        # Durable whoever its first member is, since a lasting one may join at any time.
        queue = self._queues.private(text, policy, True)
        self._shard.journal.put(keys.key(SHARE, queue.id), keys.pack(StoredShare(text, policy)))
        return Share(text, queue)

    def _remove(self, share: Share) -> None:
        del self.by_text[share.text]
        self._shard.journal.delete(keys.key(SHARE, share.queue.id))
        self._queues.remove(share.queue)
