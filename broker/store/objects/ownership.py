"""Keeps a restored backup or a copy of a shard from deleting objects that the original uses.

Objects are named after a lineage, and a shard deletes only those of lineages that it owns. It
gives them up, and starts another, when it finds that it is a copy: because its directory or
database is not the one it was, or because another has written to the lineage's marker. In the
second case nothing shows which is the original, so it makes the other give them up too.
"""

import logging
import re
from typing import Final

from msgspec.structs import replace

from broker.store.changes import Change
from broker.store.objects import records
from broker.store.objects.bucket import Bucket, Missing
from broker.store.objects.ledger import Ledger
from broker.store.objects.records import Claim
from broker.store.objects.requests import DELETE, GET, PUT

logger = logging.getLogger("triwire.objects")

MARKER: Final = "owner"
# A write to the marker that seemed to fail may land after later ones, so those tokens count too.
TOKENS: Final = 8
NEVER: Final = 1 << 62


class Ownership:
    def __init__(self, ledger: Ledger, shard: str) -> None:
        self._ledger = ledger
        self._shard = shard
        self._origin = origin = ledger.context.origin
        self._folder = f"{origin.id}/{re.sub(r'[^A-Za-z0-9_-]', '_', shard) or '_'}"
        self._opening = f"{ledger.base.epoch}-{origin.token()}"
        self._sequence = 0
        self._found: str | None = None  # the token that the marker was last seen to hold
        found = ledger.base.load(records.CLAIM_KEY, records.CLAIM_KEY + b"\0")
        self._stored = records.decode(found[0][1], Claim) if found else None
        self.claim = self._stored or Claim(origin.place, origin.token())
        self.mark_at = 0 if found else NEVER  # when the marker is next due to be written
        self.oldest_garbage = 0 if found else NEVER  # no garbage that it owns is older
        if self.claim.place not in ("", origin.place):
            self._give_up("is a copy, or has been moved or restored")
        self.claim = replace(self.claim, place=origin.place)
        self._adopt_if_allowed()

    @property
    def lineages(self) -> tuple[str, ...]:
        return (*self.claim.owned, self.claim.lineage)

    def new_name(self) -> tuple[str, list[Change]]:
        """A name that is never used again, and what must be committed before it is used."""
        self._sequence += 1
        name = f"{self._folder}/{self.claim.lineage}/{self._opening}-{self._sequence:08d}"
        return name, self.changes()

    def changes(self) -> list[Change]:
        """What brings the stored claim up to date."""
        stored, self._stored = self._stored, self.claim
        return [] if stored == self.claim else [records.put(records.CLAIM_KEY, self.claim)]

    def queued(self, since: int) -> None:
        """An object has joined the garbage."""
        self.oldest_garbage = min(self.oldest_garbage, since)

    def in_use(self) -> None:
        """The shard has objects, so it needs a marker."""
        if self.mark_at == NEVER:
            self.mark_at = 0

    async def verify(self) -> bool:
        """Whether no other copy of the shard has shown itself. If one has, give everything up."""
        marker = self._marker(self.claim.lineage)

        def read(bucket: Bucket) -> str | None:
            try:
                return str(bucket.get(marker), "latin-1")
            except Missing:
                return None

        token, _ = await self._ledger.insist(GET, read)
        if token is None or token in self.claim.tokens:
            self._found = token
            return True
        # The commit fails if the other is merely this shard's next owner in a cluster.
        await self._ledger.commit()
        await self._write(marker, self._origin.token())  # a token that neither knows
        self._give_up("has another copy that uses the same object store")
        self._adopt_if_allowed()
        await self._ledger.commit(self.changes())
        return False

    async def mark(self) -> None:
        """Write a token that older copies of the shard do not know."""
        await self.verify()
        token = self._origin.token()
        # The token that is there stays known, however many openings fail to replace it.
        tokens = sorted(self.claim.tokens, key=lambda each: each == self._found)
        self.claim = replace(self.claim, tokens=(*tokens, token)[-TOKENS:])
        await self._ledger.commit(self.changes())
        await self._write(self._marker(self.claim.lineage), token)
        self.mark_at = self._ledger.clock.now() + self._ledger.context.sizes.marker_ms

    async def unmark(self) -> None:
        """Delete the markers of a shard that has no objects left."""
        self.mark_at = NEVER
        for marker in map(self._marker, self.lineages):
            await self._delete(marker)

    def _marker(self, lineage: str) -> str:
        return f"{self._folder}/{lineage}/{MARKER}"

    async def _write(self, marker: str, token: str) -> None:
        await self._ledger.insist(PUT, lambda bucket: bucket.put(marker, [token.encode()]))

    async def _delete(self, marker: str) -> None:
        await self._ledger.insist(DELETE, lambda bucket: bucket.delete(marker))

    def _adopt_if_allowed(self) -> None:
        if self._ledger.context.settings.object_store_adopt:
            owned = self.claim.owned + self.claim.inherited
            self.claim = replace(self.claim, owned=owned, inherited=())

    def _give_up(self, why: str) -> None:
        inherited = self.claim.inherited + self.lineages
        self.claim = Claim(self._origin.place, self._origin.token(), inherited=inherited)
        if not self._ledger.context.settings.object_store_adopt:
            logger.warning(
                "shard %r %s, so it will never delete the objects that it has so far; "
                "if no other copy needs them, start once with object_store_adopt",
                self._shard,
                why,
            )
