"""A channel's consumers: consume, cancel, get, prefetch and flow."""

from __future__ import annotations

import secrets
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Final

from broker.access import CONSUME_QUOTA, Right
from broker.arguments import QUORUM
from broker.delivery import Acks, Consumer, Delivery, Dispatcher, PrefetchWindow, Receive
from broker.errors import BrokerError, Denied, Occupied, missing
from broker.queues import Queue
from broker.routing import QUEUE
from broker.topics import Topic
from protocols.amqp import queues, streams
from protocols.amqp.arguments import Arguments
from protocols.amqp.codec import methods as m
from protocols.amqp.codec.engine import Method
from protocols.amqp.direct_replies import REPLY_QUEUE
from protocols.amqp.errors import Code, Refusal, precondition, refusal_of, resource
from protocols.amqp.rendering import X_STREAM_OFFSET, render, skip, spell_address
from protocols.amqp.subscription import Subscription

if TYPE_CHECKING:
    from protocols.amqp.channel import Channel

TAG_PREFIX: Final = "amq.ctag-"
# Celery raises the prefetch of a live consumer for each countdown task that it holds. Were that
# to apply only to later consumers, as in RabbitMQ 4, other tasks would wait behind those.
ADJUSTS_LIVE_CONSUMERS: Final = "py-amqp"


class Consumers:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.by_tag: dict[str, Consumer] = {}
        self._cleanups: dict[str, Callable[[], None]] = {}  # for what was made for one consumer
        self._window = PrefetchWindow()
        self._reply_window = PrefetchWindow()  # direct replies obey channel.flow, not prefetch
        self._prefetch = 0
        self._reply_queue: Queue | None = None
        self._receive: Receive | None = None

    @property
    def prefetch(self) -> int:
        return self._prefetch

    def qos(self, method: m.BasicQos) -> None:
        if method.prefetch_size:
            raise Refusal(Code.NOT_IMPLEMENTED, f"prefetch_size!=0 ({method.prefetch_size})")
        if method.whole_channel:
            self._window.limit = method.prefetch_count
        else:
            self._window.limit, self._prefetch = 0, method.prefetch_count
            if self._channel.handler.handshake.product == ADJUSTS_LIVE_CONSUMERS:
                for consumer in self.by_tag.values():
                    consumer.prefetch = self._prefetch
        self._window.wake()
        self._channel.answer(m.BasicQosOk())

    def flow(self, method: m.ChannelFlow) -> None:
        for window in (self._window, self._reply_window):
            window.open = method.active
            window.wake()
        self._channel.answer(m.ChannelFlowOk(method.active))

    def consume(self, method: m.BasicConsume) -> None:
        channel = self._channel
        tag = method.consumer_tag or TAG_PREFIX + secrets.token_urlsafe(16)
        if tag in self.by_tag:
            raise Refusal(Code.NOT_ALLOWED, f"attempt to reuse consumer tag '{tag}'")
        most = channel.handler.settings.amqp_max_consumers
        if len(self.by_tag) >= most:
            text = f"reached maximum ({most}) of consumers per channel (amqp_max_consumers)"
            raise Refusal(Code.NOT_ALLOWED, text)
        if method.queue == REPLY_QUEUE:
            self._consume_replies(tag, method)
            return
        queue = queues.find(channel, queues.name_of(channel, method.queue), Right.READ)
        about = resource(channel.client, QUEUE, queue.name)
        arguments = Arguments(method.arguments, about)
        priority = arguments.integer("x-priority", least=-(2**63)) or 0
        if isinstance(queue, Topic):
            self._consume_stream(tag, method, queue, arguments)
            return
        arguments.forbid([X_STREAM_OFFSET], "it is for streams")
        if queue.definition.type == QUORUM:
            method.exclusive = False  # RabbitMQ's quorum queues ignore the flag
        if method.exclusive and queue.single_active:
            raise Occupied(f"{about} in exclusive use: it has a single active consumer")
        self._attach(tag, method, queue, priority)

    def cancel(self, method: m.BasicCancel) -> None:
        self._remove(method.consumer_tag)
        self._channel.answer_when_durable(lambda: m.BasicCancelOk(method.consumer_tag))

    def get(self, method: m.BasicGet) -> None:
        channel = self._channel
        queue = queues.find_queue(channel, method, Right.READ)
        consumer = Consumer(channel.client, "basic.get")
        consumer.acks = Acks.NONE if method.no_ack else Acks.ALL
        channel.suspend()
        self._fetch(queue, consumer)

    def would_overtake_delivery(self, method: Method) -> bool:
        """Whether a request would take away a message that is about to go to a consumer.

        RabbitMQ delivers as it enqueues. Here a delivery waits for the disk or the end of the turn.
        """
        channel = self._channel
        queue: Dispatcher | None = None
        if isinstance(method, m.BasicCancel) and method.consumer_tag in self.by_tag:
            queue = self.by_tag[method.consumer_tag].dispatcher
        elif isinstance(method, m.QueuePurge | m.QueueDelete):
            queue = channel.namespace.queues.by_name.get(queues.name_of(channel, method.queue))
        if queue is None or not queue.ready:
            return False
        return any(consumer.room() > 0 for consumer in queue.consumers)

    def reply_address(self) -> str:
        if self._reply_queue is None:
            raise precondition(f"fast reply consumer does not exist; consume {REPLY_QUEUE} first")
        return self._reply_queue.name

    def close(self) -> None:
        if self._receive is not None:
            self._receive.cancel()
        for tag in list(self.by_tag):
            self._remove(tag)

    def _consume_replies(self, tag: str, method: m.BasicConsume) -> None:
        channel = self._channel
        if not method.no_ack:
            raise precondition("reply consumer cannot acknowledge")
        if self._reply_queue is not None:
            raise precondition("reply consumer already set")
        queue = self._reply_queue = channel.handler.direct_replies.open(channel.client)

        def clean_up() -> None:
            self._reply_queue = None
            channel.publisher.forget_properties()
            channel.handler.direct_replies.close(channel.client, queue)

        self._attach(tag, method, queue)
        self._cleanups[tag] = clean_up

    def _consume_stream(
        self, tag: str, method: m.BasicConsume, topic: Topic, arguments: Arguments
    ) -> None:
        channel = self._channel
        if not self._prefetch:
            raise precondition(f"consumer prefetch count is not set for stream {arguments.about}")
        if method.no_ack:
            raise streams.unsupported(channel.client, topic, "automatic acknowledgement")

        def located(offsets: dict[int, int]) -> None:
            if not channel.proceed():
                return
            try:
                if channel.namespace.streams.topic(topic.name) is not topic:
                    raise missing(QUEUE, topic.name)
                reader = channel.namespace.shared_groups.open_stream(channel.client, topic, offsets)
            except BrokerError as error:
                channel.fail(refusal_of(error, channel.client))
            else:
                self._attach(tag, method, reader)
                self._cleanups[tag] = reader.erase

        channel.suspend()
        streams.locate_fresh(channel.client, topic, arguments, located)

    def _attach(
        self, tag: str, method: m.BasicConsume, queue: Dispatcher, priority: int = 0
    ) -> None:
        channel = self._channel
        subscription = Subscription(channel, tag, not isinstance(queue, Queue))
        consumer = Consumer(
            channel.client, tag, subscription.deliver, channel.connection.socket_window
        )
        consumer.window = self._reply_window if queue is self._reply_queue else self._window
        consumer.prefetch = self._prefetch
        consumer.acks = Acks.NONE if method.no_ack else Acks.ALL
        consumer.exclusive, consumer.priority = method.exclusive, priority
        consumer.on_cancel = partial(self._dismissed, tag)
        queue.attach(consumer)
        self.by_tag[tag] = consumer
        channel.answer(m.BasicConsumeOk(tag))

    def _remove(self, tag: str) -> None:
        if tag in self.by_tag:
            self.by_tag.pop(tag).cancel()
        if tag in self._cleanups:
            self._cleanups.pop(tag)()

    def _dismissed(self, tag: str, error: BrokerError) -> None:
        channel = self._channel
        if tag not in self.by_tag:
            return
        self._remove(tag)
        if isinstance(error, Denied):
            channel.fail(refusal_of(error, channel.client))
        elif channel.handler.handshake.understands("consumer_cancel_notify"):
            channel.notify(m.BasicCancel(tag, nowait=True))

    def _fetch(self, queue: Queue, consumer: Consumer) -> None:
        self._receive = Receive(queue, consumer, 1, partial(self._fetched, queue, consumer))
        self._receive.start()

    def _fetched(self, queue: Queue, consumer: Consumer, deliveries: list[Delivery]) -> None:
        channel = self._channel
        self._receive = None
        if deliveries and spell_address(deliveries[0].address()) is None:
            skip(deliveries[0])
            channel.shard.journal.soon(partial(self._fetch_again, queue, consumer))
            return
        channel.proceed()
        if not deliveries:
            channel.send(m.BasicGetEmpty())
            return
        delivery, frame_max = deliveries[0], channel.handler.frame_max
        tag, address = channel.deliveries.add(delivery), delivery.address()
        properties, data, start = render(delivery, False, frame_max)
        channel.send(
            m.BasicGetOk(tag, delivery.redelivered, address.exchange, address.key, queue.ready)
        )
        channel.send_content(properties, data, start)
        delivery.sent()
        allowance = channel.client.allowance
        if allowance is not None and allowance.charge(CONSUME_QUOTA, 0):
            channel.connection.wait_for_quota(CONSUME_QUOTA)

    def _fetch_again(self, queue: Queue, consumer: Consumer) -> None:
        if self._channel.proceed():
            self._channel.suspend()
            self._fetch(queue, consumer)
