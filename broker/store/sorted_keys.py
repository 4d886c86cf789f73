"""A mapping from byte strings that can be walked in key order."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from typing import Final

# Keys are kept in sorted runs so that an insertion moves a few kilobytes, however many there are.
RUN_LENGTH: Final = 512


class SortedKeys:
    def __init__(self) -> None:
        self._values: dict[bytes, bytes] = {}
        self._runs: list[list[bytes]] = [[]]
        self._floors = [b""]  # no key of a run is below its floor

    def put(self, key: bytes, value: bytes) -> None:
        if key not in self._values:
            at = self._run_of(key)
            run = self._runs[at]
            insort(run, key)
            if len(run) > 2 * RUN_LENGTH:
                self._runs[at : at + 1] = [run[:RUN_LENGTH], run[RUN_LENGTH:]]
                self._floors.insert(at + 1, run[RUN_LENGTH])
        self._values[key] = value

    def delete(self, key: bytes) -> None:
        if self._values.pop(key, None) is None:
            return
        at = self._run_of(key)
        run = self._runs[at]
        del run[bisect_left(run, key)]
        if at and not run:
            del self._runs[at], self._floors[at]

    def between(self, start: bytes, stop: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The pairs in `[start, stop)`. The mapping must not change during the walk."""
        for at in range(self._run_of(start), len(self._runs)):
            run = self._runs[at]
            for key in run[bisect_left(run, start) :]:
                if key >= stop:
                    return
                yield key, self._values[key]

    def _run_of(self, key: bytes) -> int:
        return bisect_right(self._floors, key) - 1
