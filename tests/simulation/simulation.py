"""The course of every simulation: start, check, work under faults, crash, and start again."""

import logging
import random
from collections import Counter
from contextlib import suppress

from broker.store.interface import StoreError
from broker.store.local import LocalStore
from broker.store.local.damage import DamageError
from broker.store.settings import StoreSettings
from tests.simulation.disk import Disk
from tests.simulation.machine import Crash, Escape, Machine
from tests.store.driver import TINY

LIVES = 5
MOST_ACTIONS = 60  # in one life
SETTINGS = StoreSettings(min_free_disk=0, checkpoint_interval=2000)


class Tripwire(logging.Handler):
    """The broker logs an exception in a callback and carries on, and most checks are in those."""

    def emit(self, record):
        if record.exc_info:
            raise Escape from record.exc_info[1]


class Simulation:
    """A subclass supplies `begin`, `act`, `stop` and `finish`. Everything follows from the seed."""

    def __init__(self, seed, without=None):
        self.random = random.Random(seed)
        self.tally = Counter()
        self.disk = Disk()
        self.machine = Machine(self.disk, self.random)
        self._without = without

    @property
    def clock(self):
        return self.machine.clock

    def run(self):
        """Returns counts of what happened."""
        logger, tripwire = logging.getLogger("triwire"), Tripwire()
        logger.addHandler(tripwire)
        try:
            self._run()
        except Escape as escape:
            raise escape.__cause__ from None
        finally:
            logger.removeHandler(tripwire)
        return self.tally

    def _run(self):
        for _ in range(LIVES):
            with suppress(Crash):
                self._live()
            # Otherwise only the process ended, and the next one sees what was not yet synced.
            if self.random.random() < 0.7:
                self.tally["power cuts"] += 1
                self.disk.cut_power(self.random)
        self.start()
        self.finish()

    def start(self):
        """With no faults."""
        self._boot()
        self._open()
        self.begin()

    def close(self):
        self.stop()
        self.clock.loop.stopped = True  # It is inside `close`, so it runs nothing else.
        self.store.close()

    def _boot(self):
        now = self.clock.now() + self.random.choice((1, 50, 3000))
        self.machine = Machine(self.disk, self.random, now, self._without, self.tally)

    def _open(self):
        self.store = LocalStore(self.machine, self.clock.soon, SETTINGS, TINY)

    def _live(self):
        chance = self.random
        self._boot()
        self.machine.crash_chance = chance.choice((0, 0, 0.05))
        self.machine.failure_chance = chance.choice((0, 0, 0, 0.05))
        try:
            self._open()
        except DamageError:
            raise
        except StoreError:
            return
        self.machine.crash_chance = self.machine.failure_chance = 0
        self.begin()
        self.machine.crash_chance = chance.choice((0, 0.005, 0.01, 0.03))
        self.machine.failure_chance = chance.choice((0, 0, 0.01, 0.1))
        for _ in range(chance.randint(1, MOST_ACTIONS)):
            self.act()
            if chance.random() < 0.2:
                self.clock.advance(chance.choice((1, 10, 10, 200, 1000)))
            for _ in range(chance.choice((0, 1, 3, 10, 20))):
                self.clock.step()
        if chance.random() < 0.15:
            self.close()

    def wait(self, method, *arguments):
        """Call a method that takes a callback last, and run the threads until it has answered."""
        results = []
        method(*arguments, results.append)
        while not results:
            assert self.clock.step(), "the call was never answered"
        if isinstance(results[0], Exception):
            raise results[0]
        return results[0]
