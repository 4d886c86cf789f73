"""Declaring, binding, publishing, getting and settling, through pika."""

import random

from pika.exceptions import ChannelClosedByBroker, NackError, UnroutableError

from compat.amqp.client import Client

KEYS = ["", "a", "b", "a.b", "a.b.c", "b.a"]
PATTERNS = [*KEYS, "#", "*", "a.*", "a.#", "#.a", "*.b.#"]
HEADERS = [{}, {"n": 1}, {"n": 2}, {"n": 1, "s": "x"}, {"s": "x"}]
EXCHANGES = ["direct", "fanout", "topic", "headers", "topic"]


class Routing:
    """Its choices depend only on its seed and on the answers so far."""

    def __init__(self, amqp: Client, seed, prefix):
        self.amqp = amqp
        self.chance = random.Random(seed)
        self.picked = []  # in this step, for the transcript that a failure shows
        self.queues = [f"{prefix}-q{n}" for n in range(4)]
        self.exchanges = [f"{prefix}-x{n}" for n in range(len(EXCHANGES))]
        self.dead = amqp.queue(f"{prefix}-dead")
        self.held = []  # delivery tags
        self.last_binding = self.binding(self.queues)
        self.usual = {queue: self.queue_arguments() for queue in self.queues}
        for queue in self.queues:
            amqp.queue(queue, **self.usual[queue])
        for n, kind in enumerate(EXCHANGES):
            self.exchange(n, kind)

    def actions(self):
        """Each kind of step, with its weight."""
        return {
            self.declare_queue: 4,
            self.declare_exchange: 4,
            self.bind: 14,
            self.unbind: 4,
            self.bind_exchange: 3,
            self.publish: 35,
            self.get: 25,
            self.settle: 14,
            self.recover: 1,
            self.purge: 1,
            self.delete_queue: 1,
            self.delete_exchange: 1,
        }

    def step(self):
        weights = self.actions()
        (action,) = self.chance.choices(list(weights), list(weights.values()))
        self.picked.clear()
        try:
            return action.__name__, action()
        except ChannelClosedByBroker as error:
            self.held.clear()
            return action.__name__, error.reply_code, error.reply_text.split()[:4]
        except (NackError, UnroutableError) as error:
            return action.__name__, type(error).__name__

    def pick(self, options):
        self.picked.append(self.chance.choice(options))
        return self.picked[-1]

    def rarely(self):
        return self.chance.random() < 0.08

    def queue_arguments(self):
        limit = {"x_max_length": 3, "x_overflow": self.pick(["drop-head", "reject-publish"])}
        dead = {"x_dead_letter_exchange": "", "x_dead_letter_routing_key": self.dead}
        return self.pick([{}, limit, {"x_max_priority": 2}]) | self.pick([{}, dead])

    def declare_queue(self):
        queue = self.pick(self.queues)
        self.amqp.queue(queue, **(self.queue_arguments() if self.rarely() else self.usual[queue]))
        return self.amqp.ready(queue)

    def declare_exchange(self):
        n = self.chance.randrange(len(EXCHANGES))
        return self.exchange(n, self.pick(EXCHANGES) if self.rarely() else EXCHANGES[n])

    def exchange(self, n, kind):
        alternate = {"alternate_exchange": self.exchanges[1]} if n == 0 else {}
        return self.amqp.exchange(kind, self.exchanges[n], auto_delete=n == 4, **alternate)

    def binding(self, targets):
        arguments = self.pick(HEADERS) | self.pick([{}, {"x-match": "any"}])
        return self.pick(targets), self.pick(self.exchanges), self.pick(PATTERNS), arguments

    def bind(self):
        self.last_binding = self.binding(self.queues)
        return self.amqp.channel.queue_bind(*self.last_binding).method.NAME

    def unbind(self):
        return self.amqp.channel.queue_unbind(*self.last_binding).method.NAME

    def bind_exchange(self):
        return self.amqp.channel.exchange_bind(*self.binding(self.exchanges)).method.NAME

    def publish(self):
        exchange = self.pick(["", *self.exchanges])
        keys = KEYS if exchange else self.queues
        copies = {self.pick(["CC", "BCC"]): [self.pick(keys)]} if self.rarely() else {}
        self.amqp.publish(
            self.pick(keys),
            str(self.chance.random()),
            exchange=exchange,
            mandatory=self.pick([True, False]),
            headers=self.pick(HEADERS) | copies,
            priority=self.pick([None, 1, 2, 3]),
            delivery_mode=self.pick([1, 2]),
        )

    def get(self):
        queue, auto_ack = self.pick(self.queues), self.rarely()
        delivery = self.amqp.get(queue, auto_ack)
        if delivery and not auto_ack:
            self.held.append(delivery.tag)
        return delivery and (queue, vars(delivery.method), vars(delivery.properties), delivery.body)

    def settle(self):
        if not self.held:
            return None
        tag, multiple = self.pick(self.held), self.chance.random() < 0.3
        self.held = [each for each in self.held if each > tag or (each < tag and not multiple)]
        requeue = self.pick([None, True, False])
        if requeue is None:
            self.amqp.channel.basic_ack(tag, multiple)
        else:
            self.amqp.channel.basic_nack(tag, multiple, requeue)
        self.amqp.sync()
        return tag, multiple, requeue

    def recover(self):
        self.held.clear()
        self.amqp.channel.basic_recover(requeue=True)

    def purge(self):
        return self.amqp.channel.queue_purge(self.pick(self.queues)).method.message_count

    def delete_queue(self):
        answer = self.amqp.channel.queue_delete(self.pick(self.queues), if_empty=self.rarely())
        return answer.method.message_count

    def delete_exchange(self):
        if_unused = self.pick([True, False])
        return self.amqp.channel.exchange_delete(self.pick(self.exchanges), if_unused).method.NAME

    def dead_letters(self):
        """Sorted, because RabbitMQ's queues dead-letter concurrently."""
        for queue in self.queues:
            self.amqp.exists(queue)
        letters = iter(lambda: self.amqp.get(self.dead), None)
        return sorted(
            (letter.body, sorted((death | {"time": None}).items()))
            for letter in letters
            for death in letter.headers["x-death"]
        )
