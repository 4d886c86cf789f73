"""A pika connection with the few verbs that most tests here are written in."""

import itertools
import json
from base64 import b64encode
from contextlib import contextmanager
from typing import NamedTuple
from urllib.request import Request, urlopen

import pika
import pytest
from pika.exceptions import ChannelClosedByBroker

from compat.waiting import eventually


class Delivery(NamedTuple):
    method: pika.spec.Basic.Deliver
    properties: pika.BasicProperties
    body: bytes

    @property
    def tag(self):
        return self.method.delivery_tag

    @property
    def headers(self):
        return self.properties.headers or {}


def bodies(deliveries):
    return [delivery.body.decode() for delivery in deliveries]


def dashed(arguments):
    """`x_max_length=1` as `{"x-max-length": 1}`."""
    return {name.replace("_", "-"): value for name, value in arguments.items()}


def rest(broker, verb, path, body, login=None):
    """Make a REST call that is expected to succeed."""
    headers = {"Content-Type": "application/json"}
    if login:
        headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
    urlopen(
        Request(broker.http_url + path, json.dumps(body).encode(), headers, method=verb)
    ).close()


@contextmanager
def refused(code, words="", error=ChannelClosedByBroker):
    """Expect the broker to close the channel, with a reply text that holds these words."""
    with pytest.raises(error) as caught:
        yield
    assert caught.value.reply_code == code, caught.value
    assert words in caught.value.reply_text


class Client:
    """Its channel confirms, so a message is in its queues once `publish` returns."""

    def __init__(self, url, name):
        self.connection = pika.BlockingConnection(pika.URLParameters(url))
        self._names = (f"{name}-{n}" for n in itertools.count())
        self._channel = None

    @property
    def channel(self):
        """The current channel, or a new one if the broker has closed that."""
        if self._channel is None or self._channel.is_closed:
            self._channel = self.connection.channel()
            self._channel.confirm_delivery()
        return self._channel

    def close(self):
        if self.connection.is_open:
            self.connection.close()

    def queue(self, name=None, durable=True, exclusive=False, auto_delete=False, **arguments):
        name = next(self._names) if name is None else name
        flags = (durable, exclusive, auto_delete)
        return self.channel.queue_declare(name, False, *flags, dashed(arguments)).method.queue

    def exchange(self, kind="direct", name=None, auto_delete=False, internal=False, **arguments):
        name = name or next(self._names)
        flags = (True, auto_delete, internal)
        self.channel.exchange_declare(name, kind, False, *flags, dashed(arguments))
        return name

    def bound(self, exchange, *keys, **arguments):
        """A new queue, bound by each key."""
        queue = self.queue()
        for key in keys or [""]:
            self.channel.queue_bind(queue, exchange, key, dashed(arguments))
        return queue

    def dead_lettering(self, **arguments):
        """A new queue, and the one that its dead letters go to."""
        dead = self.queue()
        target = {"x_dead_letter_exchange": "", "x_dead_letter_routing_key": dead}
        return self.queue(**target, **arguments), dead

    def publish(self, key, *texts, exchange="", mandatory=False, **properties):
        for text in texts or ["m"]:
            given = pika.BasicProperties(**properties)
            self.channel.basic_publish(exchange, key, text, given, mandatory)

    def get(self, queue, auto_ack=False):
        delivery = Delivery(*self.channel.basic_get(queue, auto_ack))
        return delivery if delivery.method else None

    def take(self, queue, auto_ack=False):
        """The next message, once there is one."""
        return eventually(lambda: self.get(queue, auto_ack))

    def drain(self, queue):
        return bodies(iter(lambda: self.get(queue, auto_ack=True), None))

    def ready(self, queue):
        return self.channel.queue_declare(queue, passive=True).method.message_count

    def exists(self, queue):
        try:
            return self.ready(queue) >= 0
        except ChannelClosedByBroker as error:
            return error.reply_code != 404

    def consume(self, queue, auto_ack=False, exclusive=False, tag=None, **arguments):
        """A list that grows with the consumer's deliveries during `until`."""
        inbox = []
        self.channel.basic_consume(
            queue,
            lambda _, *delivery: inbox.append(Delivery(*delivery)),
            auto_ack,
            exclusive,
            tag,
            dashed(arguments),
        )
        return inbox

    def until(self, condition):
        return eventually(lambda: self.connection.process_data_events() or condition())

    def received(self, inbox, count):
        """The bodies of a consumer's deliveries, once there are so many."""
        self.until(lambda: len(inbox) >= count)
        return bodies(inbox)

    def sync(self, channel=None):
        """Wait until the broker has handled what was sent on a channel, and raise its refusal."""
        (channel or self._channel).exchange_declare("amq.direct", passive=True)
