"""A machine's clocks, which move only when a test says so."""

from broker.settings.declaration import HOUR
from triwire._server.system_time import Reading, SystemTime

DAY = 24 * HOUR
START = 1_800_000_000_000


class Machine(SystemTime):
    """`true` is the date that a right clock would show."""

    def __init__(self):
        self.true = self.wall = START
        self._boots = 0
        self.reboot()

    def reboot(self):
        self._boots += 1
        self.steady = self.boot = self._uptime = 40 * DAY if self._boots == 1 else 5000

    def wait(self, ms):
        self.steady += ms
        self.sleep(ms)

    def sleep(self, ms):
        self.boot += ms
        self._uptime += ms
        self.wall += ms
        self.true += ms

    def step(self, ms, every_clock=False):
        """libfaketime moves `every_clock`, unless it is told not to."""
        self.wall += ms
        if every_clock:
            self.steady += ms
            self.boot += ms

    def read(self):
        return Reading(self.steady, self.boot, self.wall)

    def uptime(self):
        return self._uptime // 10 * 10

    def boot_id(self):
        return f"boot {self._boots}"
