"""Counts the bytes of messages in memory, so that a body with many references counts once."""

from __future__ import annotations

from typing import Final

from broker.messages import Envelope

# From this size a body is kept once, both in memory and among the logs in the store.
SHARED_BYTES: Final = 16 * 1024
# Bodies are looked up by a sample, as hashing one would take longer than copying it.
SAMPLED_BYTES: Final = 128

Sample = tuple[int, bytes, bytes, bytes]


class Body:
    """One large body in a tally, with the first envelope that held it there."""

    def __init__(self, data: bytes, envelope: Envelope | None) -> None:
        self.data = data
        self.envelope = envelope
        self.references = 0


class Tally:
    """`count` messages that take `size` bytes. Whatever is added also counts in `total`."""

    def __init__(self, total: Tally | None = None) -> None:
        self.count = 0
        self.size = 0
        self._total = total
        self._bodies: dict[int, Body] = {}  # the large ones, by the identity of their data
        self._by_sample: dict[Sample, Body] = {}

    def add(self, data: bytes, envelope: Envelope | None = None) -> None:
        self.count += 1
        if len(data) < SHARED_BYTES:
            self.size += len(data)
        else:
            self._hold(data, envelope)
        if self._total is not None:
            self._total.add(data, envelope)

    def remove(self, data: bytes) -> None:
        self.count -= 1
        if len(data) < SHARED_BYTES:
            self.size -= len(data)
        else:
            self._release(data, 1)
        if self._total is not None:
            self._total.remove(data)

    def find(self, data: bytes) -> Body | None:
        """The large body here that has these bytes, perhaps in another object."""
        body = self._bodies.get(id(data)) or self._by_sample.get(_sample(data))
        return body if body is not None and body.data == data else None

    def detach(self) -> None:
        """Stop counting in the total, when the messages may never be removed one by one."""
        total, self._total = self._total, None
        if total is not None:
            total.count -= self.count
            total.size -= self.size - sum([len(body.data) for body in self._bodies.values()])
            for body in self._bodies.values():
                total._release(body.data, body.references)

    def _hold(self, data: bytes, envelope: Envelope | None) -> None:
        body = self._bodies.get(id(data))
        if body is None:
            body = self._bodies[id(data)] = Body(data, envelope)
            self.size += len(data)
            if self._total is None:
                self._by_sample[_sample(data)] = body
        body.references += 1

    def _release(self, data: bytes, references: int) -> None:
        body = self._bodies[id(data)]
        body.references -= references
        if not body.references:
            del self._bodies[id(data)]
            self.size -= len(data)
            if self._by_sample and self._by_sample.get(sample := _sample(data)) is body:
                del self._by_sample[sample]


def _sample(data: bytes) -> Sample:
    size = len(data)
    return size, data[:SAMPLED_BYTES], data[:: size // SAMPLED_BYTES + 1], data[-SAMPLED_BYTES:]
