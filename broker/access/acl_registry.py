"""Every namespace's ACLs. They are kept in the catalogue, so every node has them."""

from collections.abc import Collection, Mapping
from typing import Final

import msgspec

from broker.access.acls import Acl, NamespaceAcls
from broker.access.audit_log import audit
from broker.access.authorizer import Authorizer
from broker.access.caller import Caller
from broker.access.catalogue import Catalogue
from broker.access.rights import CLUSTER, Right
from broker.access.user import User
from broker.errors import LimitReached, Unavailable
from broker.shard import keys

KIND: Final = "acl"
MAX_ACLS: Final = 50_000  # in one namespace


class StoredAcl(msgspec.Struct, frozen=True):
    namespace: str
    id: str
    acl: Acl


class Acls:
    """Follow a change with `after_catalogue`. Storing an ACL does not end open access."""

    def __init__(self, catalogue: Catalogue, authorizer: Authorizer) -> None:
        self._node = catalogue
        self._authorizer = authorizer

    def load(self) -> None:
        found: dict[str, dict[str, Acl]] = {name: {} for name in self._authorizer.acls}
        for _, value in self._node.catalogue.load(keys.under(KIND)):
            stored = keys.unpack(value, StoredAcl)
            found.setdefault(stored.namespace, {})[stored.id] = stored.acl
        for namespace, acls in found.items():
            if acls.keys() != self.of(namespace).keys():
                self._index(namespace, acls)

    def of(self, namespace: str) -> Mapping[str, Acl]:
        """A namespace's ACLs by their ids."""
        acls = self._authorizer.acls.get(namespace)
        return {} if acls is None else acls.by_id

    def visible(self, client: Caller) -> Mapping[str, Acl]:
        client.require(Right.LIST, CLUSTER, "")
        return self.of(client.shard.name)

    def add(self, client: Caller, acls: Collection[Acl]) -> None:
        self._check_changeable(client)
        self.declare(client.user, client.shard.name, acls)

    def declare(self, by: User, namespace: str, acls: Collection[Acl]) -> None:
        """Add all the ACLs or none, for a user who is known to have the right."""
        for acl in acls:
            acl.check()
        held = self.of(namespace)
        new = {id: acl for acl in acls if (id := acl.identifier()) not in held}
        if len(held) + len(new) > MAX_ACLS:
            text = f"{len(held) + len(new)} ACLs in namespace {namespace!r} are over {MAX_ACLS}"
            raise LimitReached(text)
        for id, acl in new.items():
            self._authorizer.acls.setdefault(namespace, NamespaceAcls()).add(id, acl)
            record = keys.pack(StoredAcl(namespace, id, acl))
            self._node.catalogue.put(keys.key(KIND, namespace, id), record)
            audit("acl added", by=by.name, at=namespace, **msgspec.structs.asdict(acl))
        if new:
            self._node.rights_changed()

    def remove(self, client: Caller, ids: Collection[str]) -> int:
        """Delete those of the ACLs that exist, and say how many did."""
        self._check_changeable(client)
        namespace = client.shard.name
        kept = dict(self.of(namespace))
        for id in ids:
            if acl := kept.pop(id, None):
                self._node.catalogue.delete(keys.key(KIND, namespace, id))
                facts = msgspec.structs.asdict(acl)
                audit("acl deleted", by=client.user.name, at=namespace, **facts)
        if removed := len(self.of(namespace)) - len(kept):
            self._index(namespace, kept)
            self._node.rights_changed()
        return removed

    def forget_namespace(self, namespace: str) -> None:
        for id in self.of(namespace):
            self._node.catalogue.delete(keys.key(KIND, namespace, id))
        self._index(namespace, {})

    def _check_changeable(self, client: Caller) -> None:
        client.require(Right.ALTER, CLUSTER, "")
        if self._node.catalogue.closed:
            raise Unavailable("ACLs cannot be changed while the store is failing")

    def _index(self, namespace: str, acls: Mapping[str, Acl]) -> None:
        self._authorizer.acls.pop(namespace, None)
        if acls:
            indexed = self._authorizer.acls[namespace] = NamespaceAcls()
            for id, acl in acls.items():
                indexed.add(id, acl)
