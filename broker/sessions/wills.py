"""A message to publish when a client is lost. It is stored, so a crash of the broker counts."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING, Final

from broker.access import Caller, User
from broker.errors import BrokerError
from broker.messages import MQTT, PLAIN, Envelope, Item
from broker.routing import REFUSED, Destination
from broker.sessions.records import WILL, StoredWill
from broker.shard import keys, pack_rows, unpack_rows

if TYPE_CHECKING:
    from broker.sessions.registry import Sessions

log = logging.getLogger("triwire.sessions")

# Publishing a will is about as much work as making this many copies of a message.
WILL_COPIES: Final = 16


class Will:
    def __init__(
        self, sessions: Sessions, id: int, owner: str, envelope: Envelope, delay_ms: int
    ) -> None:
        self.delay_ms = delay_ms
        self.subject = envelope.address.subject
        self._sessions = sessions
        self._shard = sessions.shard
        self._id = id
        self._owner = owner
        self._envelope = envelope

    @staticmethod
    def load(sessions: Sessions) -> dict[int, Will]:
        """Every stored will, by the id of its session's queue."""
        wills: dict[int, Will] = {}
        pairs = sessions.shard.journal.load(keys.under(WILL))[::-1]
        while pairs:  # each is freed as it is decoded, or they would all be in memory twice
            key, value = pairs.pop()
            id, stored = keys.number_at(key), keys.unpack(value, StoredWill)
            envelope = unpack_rows(stored.message, 0)[0].envelope
            wills[id] = Will(sessions, id, stored.owner, envelope, stored.delay_ms)
        return wills

    def store(self) -> None:
        message = pack_rows([Item(0, self._envelope, PLAIN)], 0)
        stored = StoredWill(self._owner, self.delay_ms, message)
        self._shard.journal.put(keys.key(WILL, self._id), keys.pack(stored))

    def discard(self) -> None:
        self._shard.journal.delete(keys.key(WILL, self._id))

    def publish(self, sender: Destination | None = None) -> None:
        """Publish it now, or in its turn if thousands of clients have been lost together."""
        shard = self._shard
        self._sessions.due_wills[self._id] = self
        shard.throttle.run(partial(self._publish, sender))

    def make_way(self) -> None:
        """Move to a key of its own, as its client is back while it still waits to be published."""
        due = self._sessions.due_wills
        del due[self._id]
        self.discard()
        self._id = self._shard.new_id(False)
        self.store()
        due[self._id] = self

    def _publish(self, sender: Destination | None) -> None:
        """Publish it under the rights that its owner has now."""
        shard, envelope = self._shard, self._envelope
        if shard.journal.closed:
            return  # it is still stored, and is published when the namespace has reloaded
        self._sessions.due_wills.pop(self._id, None)
        self.discard()
        address, paced, copies = envelope.address, shard.journal.paced, shard.journal.copies
        try:
            owner = self._sessions.router.owner(self._owner)
            caller = Caller(shard, MQTT, User(owner.name))
            caller.act_with(owner)
            route = self._sessions.router.route(caller, address.exchange, address.key, sender)
            now = shard.clock.now()
            sent = envelope.resent(now, address, envelope.props)
            if self._sessions.ingress.publish(route, sent) & REFUSED:
                why = shard.refusal or "a destination is full"
                log.warning("the will on %r was not kept everywhere: %s", address.subject, why)
        except BrokerError as error:
            shard.discards["will_denied"] += 1
            log.warning("the will on %r was not published: %s", address.subject, error)
        shard.throttle.spend(WILL_COPIES + shard.journal.copies - copies, envelope.size, paced)
