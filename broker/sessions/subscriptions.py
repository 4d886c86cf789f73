"""One session's subscriptions: to patterns, to shared patterns and to named queues."""

from __future__ import annotations

import logging
from collections.abc import Callable
from enum import Enum
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING

from msgspec.structs import replace

from broker.access import Caller, Right
from broker.delivery import Acks, Consumer, Delivery
from broker.errors import BrokerError, Invalid
from broker.messages import MQTT, Pattern, SubscriptionOptions, parse
from broker.retained import Selection
from broker.routing import QUEUE, Binding
from broker.sessions.inflight import InflightWindow
from broker.sessions.records import SUBSCRIPTION, Subscription
from broker.sessions.retained_replay import Replay
from broker.sessions.shared_subscriptions import Share, hand_over
from broker.shard import keys

if TYPE_CHECKING:
    from broker.sessions.session import Session

log = logging.getLogger("triwire.sessions")


class RetainHandling(Enum):
    """When a subscription is sent the retained messages. The numbers are MQTT's."""

    ALWAYS = 0
    IF_NEW = 1
    NEVER = 2


class ActiveSubscription:
    """A subscription in force."""

    def __init__(self, record: Subscription) -> None:
        self.record = record
        self.binding: Binding | None = None
        self.share: Share | None = None
        self.consumer: Consumer | None = None  # of a share or a named queue, while connected


class Subscriptions:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.by_text: dict[str, ActiveSubscription] = {}
        self._sessions = session.sessions
        self._router = session.sessions.router
        self._exclusions: dict[str, Pattern] = {}
        self._replay: Replay | None = None

    def load(self, record: Subscription) -> None:
        held = self.by_text[record.text] = ActiveSubscription(record)
        self._bind(held)

    def add(
        self, inflight: InflightWindow, record: Subscription, retain_handling: RetainHandling
    ) -> int:
        """Make or replace a subscription, and return the QoS granted."""
        router = self._router
        held = self.by_text.get(record.text)
        is_new = held is None
        router.check_room(len(self.by_text) + is_new)
        if record.queue:
            # A queue's consumer may lose a message to another, which rules out exactly once.
            options = replace(record.options, qos=min(record.options.qos, 1))
            record = replace(record, options=options)
        else:
            pattern = parse(record.spelling, record.pattern)
            router.check_subscriber(inflight.transport.client, pattern)
            if pattern.excludes and record.group:
                raise Invalid("a shared subscription has one pattern, so it cannot exclude")
            wanted = retain_handling is RetainHandling.ALWAYS or (
                retain_handling is RetainHandling.IF_NEW and is_new
            )
            if wanted and not pattern.excludes and not record.group:
                record = replace(record, owed_from=b"")
            elif held is not None:
                record = replace(record, owed_from=held.record.owed_from)
        held = held or ActiveSubscription(record)
        held.record = record
        self._bind(held)
        self._serve(held, inflight)
        self.by_text[record.text] = held
        self.update(held, record)
        return record.options.qos

    def update(self, held: ActiveSubscription, record: Subscription) -> None:
        held.record = record
        self.session.store(self._key(record.text), record)

    def remove(self, text: str) -> bool:
        """False if there is no such subscription. Its messages in flight still complete."""
        held = self.by_text.pop(text, None)
        if held is None:
            return False
        if held.consumer is not None:
            held.consumer.cancel()
            held.consumer = None
        if held.binding is not None:
            self._router.unsubscribe(held.binding)
        if held.share is not None:
            self._sessions.shares.leave(held.share, self.session)
        if self._replay is not None:
            self._replay.drop(held)
        self._exclusions.pop(text, None)
        self.session.store(self._key(text), None)
        return True

    def end(self) -> None:
        """Remove them all, and let go of the session, so that both are freed at once."""
        for text in list(self.by_text):
            self.remove(text)
        del self.session

    def resume(self, inflight: InflightWindow) -> None:
        """The client is back. It loses its subscription to a queue that will not have it."""
        for text, held in list(self.by_text.items()):
            try:
                self._serve(held, inflight)
            except BrokerError as error:
                log.warning("session %r loses %r: %s", self.session.name, text, error)
                self.remove(text)

    def rekey(self) -> None:
        """Make the subscriptions act with the rights of the session's new key."""
        for held in self.by_text.values():
            if held.binding is not None:
                held.binding.owner = self.session.key
                self._router.changed()

    def suit(self, client: Caller) -> bool:
        """Whether a client could have made at least one of them, if there are any."""
        records = [held.record for held in self.by_text.values()]
        return not records or any(
            client.may(Right.READ, QUEUE, each.queue)
            if each.queue
            else client.permissions.may_subscribe(parse(each.spelling, each.pattern))
            for each in records
        )

    def suspend(self) -> None:
        if self._replay is not None:
            self._replay.close()
            self._replay = None
        for held in self.by_text.values():
            held.consumer = None

    def catch_up(self, done: Callable[[], None]) -> None:
        """Queue the retained messages that are owed, or the first of them if they are many."""

        def replayed() -> None:
            if self._replay is not None and self._replay.finished:
                self._replay = None
            done()

        if self._replay is None:
            done()
        else:
            self._replay.run(replayed)

    def selection(self, held: ActiveSubscription) -> Selection:
        """The retained messages that a subscription is to get."""
        pattern = parse(held.record.spelling, held.record.pattern)
        user = self._router.owner(self.session.key)
        return Selection(user, pattern, list(self._exclusions.values()))

    def _bind(self, held: ActiveSubscription) -> None:
        record, session, router = held.record, self.session, self._router
        if record.queue:
            return
        if held.binding is not None:
            router.unsubscribe(held.binding)
        pattern = parse(record.spelling, record.pattern)
        target, options = session.queue, record.options
        if record.group:
            held.share = self._sessions.shares.join(record.text, session, options)
            target, options = held.share.queue, SubscriptionOptions(options.qos)
        elif pattern.excludes:
            self._exclusions[record.text] = pattern
        owner = session.key
        held.binding = router.subscribe(target, pattern, owner, MQTT, options, record.no_local)

    def _serve(self, held: ActiveSubscription, inflight: InflightWindow) -> None:
        """Start what a subscription needs a connection for."""
        record = held.record
        if record.queue or record.group:
            held.consumer = held.consumer or self._consume(held, inflight)
            held.consumer.acks = Acks.BY_QOS if record.options.qos else Acks.NONE
        elif record.owed_from is not None:
            self._replay = self._replay or Replay(self)
            self._replay.add(held)

    def _consume(self, held: ActiveSubscription, inflight: InflightWindow) -> Consumer:
        if held.share is not None:
            queue = held.share.queue
            consumer = inflight.consumer(partial(self._from_share, held, held.share, inflight))
        else:
            client = inflight.transport.client
            queue = self._sessions.queues.get(client, held.record.queue, Right.READ)
            consumer = inflight.consumer(
                lambda delivery: inflight.acquire(delivery, held.record.options, queue.name)
            )
            # MQTT has no way to cancel one subscription, and silence would look like an idle queue.
            consumer.on_cancel = inflight.transport.dismiss
        queue.attach(consumer)
        return consumer

    def _from_share(
        self, held: ActiveSubscription, share: Share, inflight: InflightWindow, delivery: Delivery
    ) -> None:
        options, consumer, own = held.record.options, held.consumer, self.session.queue
        if delivery.options.qos < options.qos:
            options = replace(options, qos=delivery.options.qos)
        member = inflight.transport.client.permissions
        if not self._router.may_receive(member, delivery.envelope.address.subject):
            share.pass_on(delivery, self._router)
        elif min(options.qos, delivery.envelope.qos) < 2:
            inflight.acquire(delivery, options, "")
        else:
            # Once begun, QoS 2 may be finished only with this member [MQTT-4.8.2-4].
            hand_over(delivery, self.session, options)
            taken = own.ready + len(inflight.messages)
            if consumer is not None and own.ready and taken >= inflight.transport.window:
                consumer.paused = True
                own.when_room(partial(_unpause, consumer))

    def _key(self, text: str) -> bytes:
        return keys.key(SUBSCRIPTION, self.session.queue.id, sha256(text.encode()).digest())


def _unpause(consumer: Consumer) -> None:
    consumer.paused = False
    consumer.wake()
