"""Every namespace's ACLs. They are kept in the catalogue, so every node has them."""

from collections.abc import Collection, Mapping
from typing import Final

import msgspec
from msgspec.structs import asdict

from broker.access.acls import Acl, NamespaceAcls
from broker.access.audit_log import audit
from broker.access.authorizer import Authorizer
from broker.access.caller import Caller
from broker.access.catalogue import Catalogue
from broker.access.rights import CLUSTER, Right
from broker.access.user import User
from broker.errors import LimitReached, Unavailable, missing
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
        self._all = authorizer.acls

    def load(self) -> None:
        """Load the ACLs, or bring them up to date with a catalogue that has changed."""
        gone = {keys.key(KIND, name, id): (name, id) for name in self._all for id in self.of(name)}
        for key, value in self._node.catalogue.load(keys.under(KIND)):
            if gone.pop(key, None) is None:
                stored = keys.unpack(value, StoredAcl)
                self._index(stored.namespace, stored.id, stored.acl)
        for namespace, id in gone.values():
            self._unindex(namespace, id)

    def of(self, namespace: str) -> Mapping[str, Acl]:
        """A namespace's ACLs by their ids."""
        acls = self._all.get(namespace)
        return {} if acls is None else acls.by_id

    def visible(self, client: Caller) -> Mapping[str, Acl]:
        client.require(Right.LIST, CLUSTER, "")
        return self.of(client.shard.name)

    def add(self, client: Caller, acls: Collection[Acl]) -> None:
        client.require(Right.ALTER, CLUSTER, "")
        self.declare(client.user, client.shard.name, acls)

    def remove(self, client: Caller, id: str) -> None:
        client.require(Right.ALTER, CLUSTER, "")
        if id not in self.of(client.shard.name):
            raise missing("ACL", id)
        self.withdraw(client.user, client.shard.name, [id])

    def declare(self, by: User, namespace: str, acls: Collection[Acl]) -> None:
        """Add all the ACLs or none, for a user who is known to have the right."""
        self._check_store()
        for acl in acls:
            acl.check()
        held = self.of(namespace)
        new = {id: acl for acl in acls if (id := acl.identifier()) not in held}
        if len(held) + len(new) > MAX_ACLS:
            text = f"{len(held) + len(new)} ACLs in namespace {namespace!r} are over {MAX_ACLS}"
            raise LimitReached(text)
        for id, acl in new.items():
            self._index(namespace, id, acl)
            record = keys.pack(StoredAcl(namespace, id, acl))
            self._node.catalogue.put(keys.key(KIND, namespace, id), record)
            audit("acl added", by=by.name, at=namespace, **asdict(acl))
        if new:
            self._node.rights_changed()

    def withdraw(self, by: User, namespace: str, ids: Collection[str]) -> None:
        """Delete those of the ACLs that exist, for a user who is known to have the right."""
        self._check_store()
        for id in ids:
            if id in self.of(namespace):
                self._node.catalogue.delete(keys.key(KIND, namespace, id))
                audit(
                    "acl deleted", by=by.name, at=namespace, **asdict(self._unindex(namespace, id))
                )
        self._node.rights_changed()

    def forget_namespace(self, namespace: str) -> None:
        for id in self.of(namespace):
            self._node.catalogue.delete(keys.key(KIND, namespace, id))
        self._all.pop(namespace, None)

    def _check_store(self) -> None:
        if self._node.catalogue.closed:
            raise Unavailable("ACLs cannot be changed while the store is failing")

    def _index(self, namespace: str, id: str, acl: Acl) -> None:
        if namespace not in self._all:
            self._all[namespace] = NamespaceAcls()
        self._all[namespace].add(id, acl)

    def _unindex(self, namespace: str, id: str) -> Acl:
        acl = self._all[namespace].remove(id)
        if not self.of(namespace):
            del self._all[namespace]
        return acl
