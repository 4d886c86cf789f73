"""The last frame of a segment, wherever it starts: a tear and a changed byte are told apart."""

from types import SimpleNamespace

import pytest

from broker.store.changes import Append
from broker.store.local import frames
from broker.store.local.encoding import encode
from broker.store.local.frames import HEADER, Frame
from broker.store.local.sectors import SECTOR
from tests.store.driver import entry

MARK = b"the mark"
# Runs of zeros that fill sectors, within one entry and across two, as users' data may.
BODIES = [bytes(8) + b"first" * 3 + bytes(700), bytes(900) + b"second" * 200 + bytes(1100)]
STARTS = pytest.mark.parametrize("start", [0, 100, *range(SECTOR - HEADER - 2, SECTOR - 1, 2)])


def written(start):
    commit, pieces = encode("/", [Append(1, entry(*each)) for each in enumerate(BODIES)])
    frame, parts = frames.build(MARK, 1, start, [commit], pieces)
    return bytearray(start) + b"".join(parts) + bytes(SECTOR), frame.end


def first_found(content, start):
    file = SimpleNamespace(read=lambda at, length: bytes(content[at : at + length]))
    return next(frames.FrameWalk(file, MARK, 1, len(content)).frames(start))


@STARTS
def test_a_changed_byte_is_not_taken_for_a_tear_among_zeros(start):
    content, end = written(start)

    for at in [*range(start, start + HEADER), *range(start + HEADER, end - 1, 37)]:
        for changed in {content[at] ^ 1, 0} - {content[at]}:
            damaged = content.copy()
            damaged[at] = changed
            sector = at - at % SECTOR
            if any(damaged[sector : sector + SECTOR]):  # or it is just what a tear would leave
                assert not first_found(damaged, start).torn, at


@STARTS
def test_any_sector_left_unwritten_is_taken_for_a_tear(start):
    content, end = written(start)

    for sector in range(0, end, SECTOR):
        torn = content.copy()
        torn[sector : sector + SECTOR] = bytes(SECTOR)
        found = first_found(torn, start)
        assert isinstance(found, Frame) if torn[: end - 1] == content[: end - 1] else found.torn
