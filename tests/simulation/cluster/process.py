"""One life of a simulated node: its clock, which can be paused, and its end of the link."""

from functools import partial

import msgspec

from broker.node.node import Node
from broker.spread.calls import Answer, Failure, Request
from tests.simulation.cluster.database import NodeStore

encode = msgspec.msgpack.Encoder().encode
decode_request = msgspec.msgpack.Decoder(Request).decode
decode_answer = msgspec.msgpack.Decoder(Answer).decode


class Process:
    def __init__(self, cluster, id):
        self.id = id
        self.random = cluster.random
        self.now = cluster.clock.now
        self.alive = True
        self.cut_until = 0  # from the database
        self.stalled_until = 0  # its renewals alone
        self._cluster, self._clock = cluster, cluster.clock
        self._held = None  # what has fallen due while it is paused
        self.store = NodeStore(cluster.database, self)
        diskless = cluster.settings.diskless_topics
        store = cluster.bucket.under(self.store, self) if diskless else self.store
        self.node = Node(cluster.settings, self, store, self.store.lease, lambda: 0)
        self.node.link = self
        self.node.cluster.show(link=("node", id))

    @property
    def renews(self):
        return max(self.cut_until, self.stalled_until) <= self.now()

    def unlucky(self):
        return self.random.random() < self._cluster.store_failures

    def soon(self, action):
        self._clock.soon(partial(self._run, action))

    def after(self, delay_ms, action):
        timer = _Timer(action)
        timer.set = self._clock.after(delay_ms, partial(self._run, timer.ring))
        return timer

    def run_in_executor(self, work, done):
        self.soon(lambda: done(work()))

    def pause(self, ms):
        if self._held is None:
            self._held = []
            self._clock.after(ms, self._resume)

    def stop(self):
        """Hand everything over, as on SIGTERM."""

        def leave():
            self.alive, self.store.lease.until = False, 0
            self._cluster.database.notify()

        self.soon(lambda: self.node.closing or self.node.close(leave))

    def call(self, to, request, done):
        """As `Link.call`. A call or its answer may be late or lost, and a cut link holds both."""
        other, data = self._cluster.processes[to.id], encode(request)
        lost = partial(self.after, 20, partial(done, Failure("the link was lost", sent=True)))

        def reply(answer):
            self._carry(other, self, partial(done, decode_answer(encode(answer))), lost)

        def receive():
            spreading = other.node.spreading
            spreading.network.receive(decode_request(data), reply)

        self._carry(self, other, receive, lost)
        return lambda: None

    def _carry(self, sender, receiver, arrive, lost):
        cluster, chance = self._cluster, self.random.random()
        if chance < cluster.link_failures or not receiver.alive:
            lost()
            return
        delay_ms = max(0, cluster.cut_until.get((sender.id, receiver.id), 0) - self.now())
        if chance < 2 * cluster.link_failures:
            delay_ms = cluster.lasting(delay_ms + self.random.randrange(400))
        receiver.after(delay_ms + self.random.randrange(4), arrive)

    def _run(self, action):
        if self._held is not None:
            self._held.append(action)
        elif self.alive:
            action()

    def _resume(self):
        held, self._held = self._held, None
        for action in held:
            self.soon(action)


class _Timer:
    """It can be cancelled even when it has fallen due in a pause."""

    def __init__(self, action):
        self._action = action

    def ring(self):
        if self._action is not None:
            self._action()

    def cancel(self):
        self._action = None
        self.set.cancel()
