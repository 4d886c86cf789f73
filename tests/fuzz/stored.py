"""The frames of a commit segment, and a whole data directory, damaged in any way."""

import struct
from contextlib import suppress
from copy import deepcopy
from functools import cache
from types import SimpleNamespace

from broker.store.changes import Append, DeleteLog, Drop, Erase, Put, Replace, Trim
from broker.store.interface import StoreError
from broker.store.local import encoding, frames
from tests.fuzz.target import SEPARATOR, joined
from tests.simulation.disk import DatabaseInode
from tests.simulation.store_alone import StoreSimulation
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
    """Exactly the untouched frames are read, and damage before one is never a torn write."""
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


@cache
def _stopped():
    """A store that has been worked on and cleanly stopped, and its disk."""
    simulation = StoreSimulation(0)
    simulation.start()
    for _ in range(80):
        simulation.act()
        simulation.clock.run()
    simulation.close()
    return simulation, simulation.disk


def check_directory(data):
    """With any files, index blocks or checkpoints damaged, all is read as written or refused."""
    simulation, whole = _stopped()
    simulation.random.seed(0)
    simulation.disk = deepcopy(whole)
    places = _locations(simulation.disk)
    for part in data.split(SEPARATOR):
        if len(part) >= 3:
            which, position = struct.unpack_from(">BH", part)
            _corrupt(*places[which % len(places)], position, part[3:])
    with suppress(StoreError):
        simulation.start()


def _locations(disk):
    """Each file and each block, as a dictionary and its key there."""
    places = []
    for directory in disk.directories.values():
        for inode in directory.entries.values():
            if isinstance(inode, DatabaseInode):
                places += [(inode.cached, number) for number in inode.cached]
            else:
                places.append((vars(inode), "cached"))
    return places


def _corrupt(container, key, position, new):
    """Overwrite some bytes, or with none cut the rest off."""
    old = container[key]
    position %= len(old) + 1
    container[key] = old[:position] + new + (old[position + len(new) :] if new else b"")


def damages():
    count = len(_locations(_stopped()[1]))
    return [b"", joined(b"\0\0\1", b"\1\0\1"), *(b"%c\0\x50?" % n for n in range(count))]
