"""The entries of an outbox that are not messages. They are stored, and so are these names."""

from typing import Final

import msgspec

from broker.topics import StoredTopic

COMMAND: Final = 3  # the encoding of such an entry


class Define(msgspec.Struct, tag=True):
    """A topic with partitions on this shard has been made or changed."""

    topic: StoredTopic


class Delete(msgspec.Struct, tag=True):
    topic: bytes  # its uuid


class Mark(msgspec.Struct, tag=True):
    """A producer's transaction has ended, and a partition gets the marker."""

    log: int
    producer: int
    epoch: int
    committed: bool


Command = Define | Delete | Mark
decode_command: Final = msgspec.msgpack.Decoder(Command).decode
