"""The core tests' `World` on the local store, for scripted crashes and damage."""

import random

from broker.settings.core import CoreSettings
from broker.store.local import LocalStore
from broker.store.local.system import SystemHost
from tests.core.world import World
from tests.simulation.disk import Disk
from tests.simulation.machine import Machine
from tests.simulation.scheduler import Scheduler
from tests.simulation.simulation import SETTINGS
from tests.store.driver import TINY

START = 1_700_000_000_000


class DiskWorld(World):
    """On a simulated disk. Nothing runs until `clock.run()`."""

    geometry = TINY

    def __init__(self, seed=0, store_settings=SETTINGS, **settings):
        self.settings = CoreSettings(**settings)
        self._store_settings = store_settings
        self.random = random.Random(seed)
        self.disk = Disk()
        self.boot(START)

    def boot(self, now):
        self.machine = self._machine(now)
        self.clock = self.machine.clock
        self.store = LocalStore(self.machine, self.clock.soon, self._store_settings, self.geometry)
        self._start()

    def crash(self, down_ms=1):
        """Cut the power."""
        self.disk.cut_power(self.random)
        self.boot(self.clock.now() + down_ms)

    def stop(self):
        self.node.close(lambda: None)
        self.clock.run()
        self.store.close()

    def restart(self, down_ms=1):
        self.stop()
        self.crash(down_ms)

    def until_acknowledged(self):
        """Run just until a reply to what was done so far would be sent."""
        replies = []
        self.namespace.shard.journal.when_durable(lambda: replies.append(True))
        while not replies:
            assert self.clock.step()

    def wait(self, ms):
        self.clock.advance(ms)
        self.clock.run()

    def _machine(self, now):
        return Machine(self.disk, self.random, now)


class FileWorld(DiskWorld):
    """On real files, with simulated threads and no checkpoint until it stops."""

    geometry = None

    def __init__(self, directory):
        self.directory = directory
        super().__init__()

    def _machine(self, now):
        host = SystemHost(self.directory)
        host.clock = Scheduler(self.random, now)
        host.worker = host.clock.worker
        return host
