"""The members of a share group (KIP-932). Its messages are leased by `broker.shared_groups`."""

from __future__ import annotations

from collections.abc import Mapping

from broker.errors import Invalid
from broker.groups.membership import Kind
from broker.groups.records import Slot, Subscriber
from broker.groups.subscribers import Beat, Subscribers


class ShareMembership(Subscribers):
    """Every member is given every partition of its topics: one node serves them all anyway."""

    kind = Kind.SHARE
    protocol_type = "share"

    @property
    def assignor(self) -> str:
        return "simple"

    def _check_subscription(self, beat: Beat) -> None:
        if beat.epoch == 0 and not beat.names:
            raise Invalid("a member must name its topics when it joins")

    def _divide(
        self, members: list[Subscriber], ids: Mapping[str, bytes], sizes: Mapping[bytes, int]
    ) -> list[list[Slot]]:
        slots = {name: [(id, index) for index in range(sizes[id])] for name, id in ids.items()}
        return [[slot for name in each.topics for slot in slots.get(name, ())] for each in members]

    def _reconcile(self, member: Subscriber, owned: frozenset[Slot] | None) -> None:
        member.assigned = member.target
        self._catch_up(member)
