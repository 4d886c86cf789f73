"""Shared subscriptions: each is a private queue, from which the member sessions consume."""

from __future__ import annotations

from typing import TYPE_CHECKING

from broker import keys
from broker.access.user import Right
from broker.delivery.lease import Lease
from broker.delivery.policy import Policy
from broker.message import Terms
from broker.sessions.records import SHARE, StoredShare

if TYPE_CHECKING:
    from broker.namespace import Namespace
    from broker.queues.queue import Queue
    from broker.sessions.session import Session


class Share:
    """It collects what any of its members may read, and lasts while it has one."""

    def __init__(self, text: str, queue: Queue) -> None:
        self.text = text
        self.queue = queue
        self.members: dict[Session, Terms] = {}
        queue.live_only = True

    def pass_on(self, lease: Lease) -> None:
        """A member has drawn a message that it may not read: it goes to one who may."""
        space, subject = self.queue.space, lease.envelope.address.subject
        allowed = [
            each for each in self.members if space.author(each.owner).may(Right.READ, subject)
        ]
        if allowed:
            session = min(allowed, key=lambda each: (each.outbound is None, each.queue.ready))
            hand_over(lease, session, self.members[session])
        else:
            space.discards["denied"] += 1
            lease.ack()


def hand_over(lease: Lease, session: Session, terms: Terms) -> None:
    """Move a message to a member's own queue, in one commit."""
    envelope = lease.envelope
    lease.ack()
    session.queue.offer(envelope, terms, True)


class Shares:
    def __init__(self, space: Namespace) -> None:
        self.by_text: dict[str, Share] = {}
        self._space = space

    def load(self) -> None:
        """Follow it with `prune`, once the sessions have joined."""
        space = self._space
        for key, value in space.journal.load(keys.under(SHARE)):
            stored = keys.unpack(value, StoredShare)
            queue = space.queues.private(stored.text, stored.policy, True, keys.number_at(key))
            self.by_text[stored.text] = Share(stored.text, queue)

    def prune(self) -> None:
        for share in [each for each in self.by_text.values() if not each.members]:
            self._remove(share)

    def join(self, text: str, session: Session, terms: Terms) -> Share:
        share = self.by_text.get(text)
        if share is None:
            share = self.by_text[text] = self._create(text, session.queue.policy)
        share.members[session] = terms
        return share

    def leave(self, share: Share, session: Session) -> None:
        del share.members[session]
        if not share.members:
            self._remove(share)

    def _create(self, text: str, policy: Policy) -> Share:
        # Durable whoever its first member is, since a lasting one may join at any time.
        queue = self._space.queues.private(text, policy, True)
        self._space.journal.put(keys.key(SHARE, queue.id), keys.pack(StoredShare(text, policy)))
        return Share(text, queue)

    def _remove(self, share: Share) -> None:
        del self.by_text[share.text]
        self._space.journal.delete(keys.key(SHARE, share.queue.id))
        self._space.queues.remove(share.queue)
