"""The version of the records that the core keeps in a shard."""

from __future__ import annotations

from typing import Final

from broker import keys
from broker.journal import Journal
from broker.store.interface import StoreError

FORMAT: Final = 1
FORMAT_KEY: Final = keys.key("format")
UNFINISHED_KEY: Final = keys.key("migrating")


def check_format(journal: Journal, shard: str) -> None:
    """Stamp a new shard; refuse, untouched, one that a later release has written."""
    if journal.get(UNFINISHED_KEY) is not None:
        journal.close()
        raise StoreError("a migration into this database did not finish; run it again")
    stamp = journal.get(FORMAT_KEY)
    if stamp is None:
        journal.put(FORMAT_KEY, keys.pack(FORMAT))
    elif (found := keys.unpack(stamp, int)) > FORMAT:
        journal.close()
        raise StoreError(
            f"{shard} holds records of format {found}, and this release reads up to {FORMAT}; "
            "upgrade Triwire"
        )
