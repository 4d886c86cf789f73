"""The version of the records that the core keeps in a shard."""

from typing import Final

from broker.shard import keys
from broker.shard.journal import Journal
from broker.store import StoreError

FORMAT: Final = 2
FORMAT_KEY: Final = keys.key("format")
UNFINISHED_KEY: Final = keys.key("migrating")


def check_format(journal: Journal, shard: str) -> None:
    """Stamp a new or older shard; refuse, untouched, one that a later release has written.

    Format 2 only adds to the records of format 1, so those need no rewriting.
    """
    if journal.get(UNFINISHED_KEY) is not None:
        journal.close()
        raise StoreError("a migration into this database did not finish; run it again")
    stamp = journal.get(FORMAT_KEY)
    found = 0 if stamp is None else keys.unpack(stamp, int)
    if found < FORMAT:
        journal.put(FORMAT_KEY, keys.pack(FORMAT))
    elif found > FORMAT:
        journal.close()
        raise StoreError(
            f"{shard} holds records of format {found}, and this release reads up to {FORMAT}; "
            "upgrade Triwire"
        )
