"""A disk that keeps, through a power cut, all that was synced and any part of what was not."""

from broker.store.local.sectors import SECTOR


class Unsynced:
    """A write, or with no data a truncation, that the disk may or may not have."""

    def __init__(self, position, data=None):
        self.position = position
        self.data = data
        self.synced = False
        self.abandoned = False  # Its sync failed. As on Linux, the next does not try it again.

    def apply(self, content):
        if self.data is None:
            del content[self.position :]
        _put(content, self.position, self.data or b"")

    def apply_partly(self, content, random):
        fate = random.randrange(5)
        if self.synced or fate == 0:
            self.apply(content)
        elif self.data and fate == 1:
            _put(content, self.position, self.data[: random.randrange(len(self.data))])
        elif self.data and fate < 4:
            start, end = self.position, self.position + len(self.data)
            if fate == 2:
                _put(content, end, b"")  # The new size got there.
            while start < end:
                stop = min(end, start + SECTOR - start % SECTOR)
                if random.random() < 0.6:
                    _put(content, start, self.data[start - self.position : stop - self.position])
                start = stop


def _put(content, position, data):
    content.extend(bytes(max(0, position - len(content))))
    content[position : position + len(data)] = data


class Inode:
    def __init__(self):
        self.cached = bytearray()
        self._durable = bytearray()
        self._unsynced = []

    @property
    def size(self):
        return len(self.cached)

    def change(self, position, data=None):
        change = Unsynced(position, data)
        change.apply(self.cached)
        self._unsynced.append(change)
        return change

    def sync(self, only=None):
        for change in [only] if only else self._unsynced:
            change.synced = not change.abandoned
        while self._unsynced and self._unsynced[0].synced:
            self._unsynced.pop(0).apply(self._durable)

    def abandon(self):
        for change in self._unsynced:
            change.abandoned = change.data is not None and not change.synced

    def cut_power(self, random):
        for change in self._unsynced:
            change.apply_partly(self._durable, random)
        self._unsynced = []
        self.cached = bytearray(self._durable)


class DatabaseInode:
    """SQLite is trusted to be atomic, so this holds its states and not its bytes."""

    def __init__(self):
        self._states = [{}]  # the durable one, then any that are not

    @property
    def cached(self):
        return self._states[-1]

    @property
    def size(self):
        return 512 + sum(map(len, self.cached.values()))

    def change(self, blocks, deleted):
        gone = set(deleted)
        self._states.append({n: data for n, data in self.cached.items() if n not in gone} | blocks)

    def sync(self):
        self._states = [self.cached]

    def cut_power(self, random):
        self._states = [random.choice(self._states)]


class Directory:
    def __init__(self):
        self.entries = {}
        self._durable = {}
        self._unsynced = []

    def change(self, names):
        """Atomically give some names an inode, or with None remove them."""
        self.entries = _changed(self.entries, names)
        self._unsynced.append(names)

    def sync(self):
        self._durable, self._unsynced = self.entries, []

    def cut_power(self, random):
        self.entries = self._durable
        for names in self._unsynced:
            if random.random() < 0.5:
                self.entries = _changed(self.entries, names)
        self.sync()
        for inode in self.entries.values():
            inode.cut_power(random)


def _changed(entries, names):
    return {name: inode for name, inode in (entries | names).items() if inode is not None}


class Disk:
    """It outlives the processes that use it."""

    def __init__(self, capacity=1 << 40):
        self.capacity = capacity
        self.directories = {}

    def used(self):
        return sum(i.size for each in self.directories.values() for i in each.entries.values())

    def cut_power(self, random):
        for directory in self.directories.values():
            directory.cut_power(random)
