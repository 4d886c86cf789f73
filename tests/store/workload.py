"""Seeded commits that use every kind of change, each legal after those before it."""

from broker.store.changes import Append, DeleteLog, Drop, Entry, Erase, Put, Replace, Trim


class RandomCommits:
    def __init__(self, random):
        self._random = random
        self._ends = dict.fromkeys(range(1, 5), 0)
        self._recent = {}
        self._next_log = 5
        self._data = b""
        self._time = 0

    def commit(self):
        kinds = (self._append, self._put, self._trim, self._drop, self._replace, self._rarely)
        count = self._random.choice((1, 2, 4, 12))
        return [kind() for kind in self._random.choices(kinds, (10, 8, 1, 2, 1, 0.5), k=count)]

    def key(self):
        return b"%02x" % self._random.randrange(80)

    def log_and_offset(self):
        log = self._random.choice(list(self._ends))
        return log, self._random.randint(0, self._ends[log] + 2)

    def _entry(self, base, count):
        random = self._random
        if random.random() < 0.8:  # Otherwise the last object is used again.
            self._data = random.randbytes(random.choice((0, 1, 20, 20, 100, 100, 700)))
        self._time += random.randrange(3)
        produced = self._time + random.randint(-20, 20)
        return Entry(base, count, 2, 3, self._time, produced, random.getrandbits(63), self._data)

    def _append(self):
        log, _ = self.log_and_offset()
        base = self._ends[log] + self._random.choice((0, 0, 0, 2))
        entry = self._entry(base, self._random.randint(1, 3))
        self._ends[log] = entry.end
        self._recent[self._random.randrange(30)] = log, entry
        return Append(log, entry)

    def _replace(self):
        if not self._recent:
            return self._put()
        log, old = self._random.choice(list(self._recent.values()))
        return Replace(log, self._entry(old.base, old.count + (self._random.random() < 0.1)))

    def _trim(self):
        log, offset = self.log_and_offset()
        if log == 1:  # One log lives long, so that its entries have to be moved.
            offset //= 8
        self._ends[log] = max(self._ends[log], offset)
        return Trim(log, offset)

    def _drop(self):
        log, offset = self.log_and_offset()
        return Drop(log, offset, offset + self._random.choice((1, 3, 8, 30)))

    def _put(self):
        return Put(self.key(), self._random.choice((None, b"", self._random.randbytes(12))))

    def _rarely(self):
        if self._random.random() < 0.7:
            return Erase(self.key(), self.key())
        log = self._random.choice(list(self._ends)[1:])
        del self._ends[log]
        self._ends[self._next_log] = 0
        self._next_log += 1
        return DeleteLog(log)
