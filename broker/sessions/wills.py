"""A message to publish when a client is lost. It is stored, so a crash of the broker counts."""

from __future__ import annotations

import logging
from functools import partial
from typing import TYPE_CHECKING, Final

from broker import keys
from broker.envelope import Envelope, Item
from broker.errors import BrokerError
from broker.message import PLAIN
from broker.packing import pack_rows, unpack_rows
from broker.routing.destination import REFUSED
from broker.routing.mesh import MQTT
from broker.sessions.records import WILL, StoredWill

if TYPE_CHECKING:
    from broker.namespace import Namespace
    from broker.routing.destination import Destination

log = logging.getLogger("triwire.sessions")

# Publishing a will is about as much work as making this many copies of a message.
WILL_COPIES: Final = 16


class Will:
    def __init__(
        self, space: Namespace, id: int, author: str, envelope: Envelope, delay_ms: int
    ) -> None:
        self.delay_ms = delay_ms
        self._space = space
        self._id = id
        self._author = author
        self._envelope = envelope

    @staticmethod
    def load(space: Namespace) -> dict[int, Will]:
        """Every stored will, by the id of its session's queue."""
        wills: dict[int, Will] = {}
        pairs = space.journal.load(keys.under(WILL))[::-1]
        while pairs:  # each is freed as it is decoded, or they would all be in memory twice
            key, value = pairs.pop()
            id, stored = keys.number_at(key), keys.unpack(value, StoredWill)
            envelope = unpack_rows(stored.message, 0)[0].envelope
            wills[id] = Will(space, id, stored.author, envelope, stored.delay_ms)
        return wills

    def store(self) -> None:
        message = pack_rows([Item(0, self._envelope, PLAIN)], 0)
        stored = StoredWill(self._author, self.delay_ms, message)
        self._space.journal.put(keys.key(WILL, self._id), keys.pack(stored))

    def discard(self) -> None:
        self._space.journal.delete(keys.key(WILL, self._id))

    def publish(self, sender: Destination | None = None) -> None:
        """Publish it now, or in its turn if thousands of clients have been lost together."""
        space = self._space
        space.sessions.due_wills[self._id] = self
        space.throttle.run(partial(self._publish, sender))

    def make_way(self) -> None:
        """Move to a key of its own, as its client is back while it still waits to be published."""
        due = self._space.sessions.due_wills
        del due[self._id]
        self.discard()
        self._id = self._space.new_id(False)
        self.store()
        due[self._id] = self

    def _publish(self, sender: Destination | None) -> None:
        """Under the rights that its author has now."""
        space, envelope = self._space, self._envelope
        if space.journal.closed:
            return  # it is still stored, and is published when the namespace has reloaded
        space.sessions.due_wills.pop(self._id, None)
        self.discard()
        address, paced, copies = envelope.address, space.journal.paced, space.journal.copies
        try:
            caller = space.caller(MQTT, space.author(self._author))
            route = space.router.route(caller, address.exchange, address.key, sender)
            now = space.clock.now()
            sent = envelope.resent(now, address, envelope.handling)
            if space.sessions.publish(route, sent) & REFUSED:
                why = space.refusal or "a destination is full"
                log.warning("the will on %r was not kept everywhere: %s", address.subject, why)
        except BrokerError as error:
            space.discards["will_denied"] += 1
            log.warning("the will on %r was not published: %s", address.subject, error)
        space.throttle.spend(WILL_COPIES + space.journal.copies - copies, envelope.size, paced)
