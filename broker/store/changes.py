"""What a store holds (entries in logs, and keys) and the changes that a commit is made of."""


class Entry:
    """A batch of messages that takes the offsets `base` to `base + count - 1` of one log.

    Some of those offsets may hold nothing. The store keeps every field and interprets only the
    offsets and the two times.
    """

    __slots__ = ("arrival", "base", "count", "data", "encoding", "flags", "produced", "producer")

    def __init__(
        self,
        base: int,
        count: int,
        encoding: int,
        flags: int,
        arrival: int,
        produced: int,
        producer: int,
        data: bytes,
    ) -> None:
        self.base = base
        self.count = count
        self.encoding = encoding  # one byte: how `data` is laid out
        self.flags = flags  # one byte
        self.arrival = arrival  # broker time of the newest message, in Unix milliseconds
        self.produced = produced  # the greatest producer timestamp; may be negative or go back
        self.producer = producer  # a signed 64-bit producer id, or -1
        self.data = data

    @property
    def end(self) -> int:
        return self.base + self.count


class EntryView:
    """An entry whose data may still lie in the buffer that it was read into, and keeps that alive.

    The data has been checked against `checksum`, its CRC-32C. It is not an `Entry`, whose readers
    all rely on `data` being bytes.
    """

    __slots__ = (
        "arrival",
        "base",
        "checksum",
        "count",
        "data",
        "encoding",
        "flags",
        "produced",
        "producer",
    )

    def __init__(
        self,
        base: int,
        count: int,
        encoding: int,
        flags: int,
        arrival: int,
        produced: int,
        producer: int,
        data: bytes | memoryview,
        checksum: int,
    ) -> None:
        self.base = base
        self.count = count
        self.encoding = encoding
        self.flags = flags
        self.arrival = arrival
        self.produced = produced
        self.producer = producer
        self.data = data
        self.checksum = checksum

    @property
    def end(self) -> int:
        return self.base + self.count


class Change:
    """One step of a commit. A commit's steps apply in order, all or none."""

    __slots__ = ()


class Append(Change):
    """Add an entry at or past the log's end. The first Append or Trim of a log creates it.

    Appends of one commit that share one `data` object may be stored once.
    """

    __slots__ = ("entry", "log")

    def __init__(self, log: int, entry: Entry) -> None:
        self.log = log
        self.entry = entry


class Replace(Change):
    """Swap the entry that has the same base and count. Does nothing if that one is gone."""

    __slots__ = ("entry", "log")

    def __init__(self, log: int, entry: Entry) -> None:
        self.log = log
        self.entry = entry


class Drop(Change):
    """Remove the entries that lie wholly in `[start, stop)`. The log's start and end stay."""

    __slots__ = ("log", "start", "stop")

    def __init__(self, log: int, start: int, stop: int) -> None:
        self.log = log
        self.start = start
        self.stop = stop


class Trim(Change):
    """Raise the log's start (and its end, if lower) to `start`; remove entries wholly below."""

    __slots__ = ("log", "start")

    def __init__(self, log: int, start: int) -> None:
        self.log = log
        self.start = start


class DeleteLog(Change):
    """Forget a log, if it exists. Its id is never used again."""

    __slots__ = ("log",)

    def __init__(self, log: int) -> None:
        self.log = log


class Put(Change):
    """Set a key, or delete it when `value` is None."""

    __slots__ = ("key", "value")

    def __init__(self, key: bytes, value: bytes | None) -> None:
        self.key = key
        self.value = value


class Erase(Change):
    """Delete every key in `[start, stop)`."""

    __slots__ = ("start", "stop")

    def __init__(self, start: bytes, stop: bytes) -> None:
        self.start = start
        self.stop = stop
