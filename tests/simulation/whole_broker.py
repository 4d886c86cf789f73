"""The core on the local store, under a few scenarios that the seed picks."""

from itertools import count

from broker.node.node import Node
from broker.settings.core import CoreSettings
from tests.simulation.mqtt import Lifetimes, Retained, Telemetry
from tests.simulation.queues import DeadLetters, Definitions, FanOut, Work
from tests.simulation.session import Session
from tests.simulation.simulation import Simulation
from tests.simulation.topics import Compaction, HeartbeatResult, Retention, Transactions

SCENARIOS = (
    *(Work, DeadLetters, FanOut, Definitions),
    *(HeartbeatResult, Retention, Compaction, Transactions),
    *(Telemetry, Retained, Lifetimes),
)
# Longer than any delay, retry or expiry in a scenario.
LONGEST_WAIT_MS = 2000


class BrokerSimulation(Simulation):
    def __init__(self, seed, without=None):
        super().__init__(seed, without)
        self._numbers = count(1)
        kinds = self.random.sample(SCENARIOS, self.random.choice((1, 2, 2, 4)))
        self._scenarios = [kind() for kind in kinds]
        # A small cache sends backlogs, even transient ones, through the store.
        self._settings = CoreSettings(cache_bytes=self.random.choice((0, 3000, 1 << 20)))
        self._declared = False
        self._node = None

    def begin(self):
        self._notice_refusal()
        self._node = Node(self._settings, self.clock, self.store)
        self._connect()

    def act(self):
        self._notice_refusal()
        if not self._session.open and self._node.ready:
            self._connect()
        if self._ready():
            self.random.choice(self._scenarios).act()

    def stop(self):
        self.wait(lambda done: self._node.close(lambda: done(None)))

    def finish(self):
        """Take all that is left; then, after a clean restart, none of it may come back."""
        self._drain()
        self._session.confirm(lambda: None)
        self.close()
        self.start()
        self._drain()

    def _notice_refusal(self):
        if self._node and self._node.disk_low:
            for scenario in self._scenarios:
                scenario.refused()

    def _connect(self):
        session = self._session = Session(self._node, self.random, self._numbers, self.tally)
        self._confirmed = self._begun = False
        for scenario in self._scenarios:
            scenario.session = session
        if not session.namespace.queues.by_name and not list(session.namespace.topics):
            self._declare()
        session.confirm(self._connected)

    def _declare(self):
        assert not self._declared, "the definitions are lost"
        self._scenarios[0].make_queue("declared")
        for scenario in self._scenarios:
            scenario.declare()

    def _connected(self):
        self._declared = self._confirmed = True

    def _ready(self):
        """Whether the scenarios can work. They are told of a new session first."""
        if not self._session.open or not self._confirmed or self._session.namespace.shard.refusal:
            return False
        if not self._begun:
            self._begun = True
            for scenario in self._scenarios:
                scenario.begin()
        return True

    def _drain(self):
        quiet_rounds = 0
        while quiet_rounds < 3:
            self.clock.run()
            assert self._ready()
            self.clock.run()
            busy = sum(scenario.drain() for scenario in self._scenarios)
            quiet_rounds = 0 if busy else quiet_rounds + 1
            self.clock.advance(LONGEST_WAIT_MS if quiet_rounds == 1 else 10)
        for scenario in self._scenarios:
            scenario.check_drained()
