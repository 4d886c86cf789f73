"""The frames of a commit segment, damaged in any way."""

from types import SimpleNamespace

from broker.store.changes import Append, DeleteLog, Drop, Erase, Put, Replace, Trim
from broker.store.local import encoding, frames
from tests.store.driver import entry

MARK, SEGMENT = b"the mark", 1
COMMITS = [
    [Append(1, entry(0, b"first")), Put(b"key", b"value")],
    [Append(1, entry(1, b"long " * 150)), Trim(1, 1), Erase(b"a", b"b")],
    [Replace(1, entry(1, MARK)), Drop(1, 0, 1), DeleteLog(2), Put(b"key", None)],
]


def _written():
    """The segment, and its frames by position."""
    data, found = b"", {}
    for changes in COMMITS:
        commit, pieces = encoding.encode("shard", changes)
        found[len(data)], parts = frames.build(MARK, SEGMENT, len(data), [commit], pieces)
        data += b"".join(parts)
    return data, found


WHOLE, FRAMES = _written()


def check_segment(data):
    """Exactly the untouched frames are read, and damage before one is never taken for a tear."""
    file = SimpleNamespace(read=lambda position, length: data[position : position + length])
    found = list(frames.FrameWalk(file, MARK, SEGMENT, len(data)).frames(0))
    untouched = [  # or lacking only the trailer, which says nothing that the checksum does not
        it
        for at, it in FRAMES.items()
        if data[at : it.end] in (WHOLE[at : it.end], WHOLE[at : it.end - 1] + b"\0")
    ]

    assert [it for it in found if isinstance(it, frames.Frame)] == untouched
    assert not any(isinstance(it, frames.Gap) and it.torn for it in found[:-1])
    expected = 0
    for it in found:
        assert expected in (it.position, None), "bytes were passed over in silence"
        expected = it.end if isinstance(it, frames.Frame) else None
    assert expected in (len(data), None)


def segments():
    return [WHOLE, WHOLE + bytes(600)]
