"""Kafka's spelling of a rule: an ACL, and the index in which a namespace's ACLs are looked up."""

from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from ipaddress import IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from itertools import takewhile
from typing import Final, Literal

import msgspec

from broker.access import rights
from broker.access.rights import READING, WRITING, Right
from broker.errors import Invalid
from broker.messages import ANY, LITERAL, PREFIX, Pattern, dots_to_slashes, literal, slashes_to_dots

WILDCARD: Final = "*"
CLUSTER_NAME: Final = "kafka-cluster"
MAX_TEXT: Final = 1024

ResourceType = Literal["topic", "group", "cluster", "transactional_id", "delegation_token", "user"]
Operation = Literal[
    "all",
    "read",
    "write",
    "create",
    "delete",
    "alter",
    "describe",
    "cluster_action",
    "describe_configs",
    "alter_configs",
    "idempotent_write",
    "create_tokens",
    "describe_tokens",
    "two_phase_commit",
]

_DESCRIBE: Final = Right.DESCRIBE | Right.SEE_OFFSETS | Right.LIST | Right.FIND
# What an ACL for each operation denies. The operations that Triwire does not serve are only kept.
_DENIED: Final[dict[str, int]] = {
    **{each.name.lower(): each for each in rights.NAMED_RIGHTS},
    "all": rights.EVERY_RIGHT & ~rights.OWNING,
    "read": READING,
    "write": WRITING,
    "describe": _DESCRIBE,
}
_IMPLIED: Final[dict[str, int]] = {
    **dict.fromkeys(("read", "write", "delete", "alter"), _DESCRIBE | Right.DECLARE),
    "create": Right.DECLARE,
    "alter_configs": Right.DESCRIBE_CONFIGS,
}


class Acl(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A principal is `User:NAME`, `User:*` or `Role:NAME`. A host is `*`, an address or a range."""

    principal: str
    resource_type: ResourceType
    name: str = ""
    pattern_type: Literal["literal", "prefixed"] = "literal"
    operation: Operation
    permission: Literal["allow", "deny"] = "allow"
    host: str = WILDCARD

    def identifier(self) -> str:
        """A short text that stands for exactly this ACL."""
        return sha256(msgspec.msgpack.encode(msgspec.structs.astuple(self))).hexdigest()[:24]

    @property
    def example(self) -> str:
        """A name that it covers, which another ACL covers only if it covers all of this one's."""
        return self.name + "\0" if self.pattern_type == "prefixed" else self.name

    def check(self) -> None:
        """Refuse what Apache Kafka refuses."""
        for field in ("principal", "name", "host"):
            if len(getattr(self, field).encode(errors="replace")) > MAX_TEXT:
                raise Invalid(f"{field} has over {MAX_TEXT} bytes", "setting", field)
        if ":" not in self.principal:
            text = f"the principal {self.principal[:200]!r} must have a type, as in 'User:ann'"
            raise Invalid(text, "setting", "principal")
        if not self.name:
            raise Invalid("the name of the resource is empty; '*' is every name", "setting", "name")
        if self.resource_type == "cluster" and self.name != CLUSTER_NAME:
            raise Invalid(f"the only name of the cluster is {CLUSTER_NAME!r}", "setting", "name")

    def covers(self, name: str) -> bool:
        if self.pattern_type == "prefixed":
            return name.startswith(self.name)
        return self.name in (name, WILDCARD)


def declared(acl: Acl) -> Acl:
    """An ACL from REST or the file. Unlike Kafka, this refuses one that could match no client."""
    if acl.host != WILDCARD and _network(acl.host) is None:
        text = f"the host {acl.host[:200]!r} is not '*', an IP address or a range like 10.0.0.0/8"
        raise Invalid(text, "setting", "host")
    if acl.resource_type == "cluster" and not acl.name:
        acl = msgspec.structs.replace(acl, name=CLUSTER_NAME)
    acl.check()
    if not acl.principal.startswith(("User:", "Role:")):
        text = f"the principal {acl.principal[:200]!r} must start with 'User:' or 'Role:'"
        raise Invalid(text, "setting", "principal")
    return acl


class AclIndex:
    """ACLs by their resources, so that a look-up does not depend on how many there are."""

    def __init__(self) -> None:
        self.has_hosts = False  # this stays set when such an ACL goes
        self.denials = 0
        self._by_name: dict[tuple[str, str, bool], dict[Acl, None]] = {}  # by `_resource`
        self._prefix_lengths: set[int] = set()

    def add(self, acl: Acl) -> None:
        self._by_name.setdefault(_resource(acl), {})[acl] = None
        if acl.pattern_type == "prefixed":
            self._prefix_lengths.add(len(acl.name))
        self.has_hosts = self.has_hosts or acl.host != WILDCARD
        self.denials += acl.permission == "deny"

    def __bool__(self) -> bool:
        return bool(self._by_name)

    def discard(self, acl: Acl) -> None:
        acls = self._by_name.get(_resource(acl), {})
        if acl in acls:
            del acls[acl]
            self.denials -= acl.permission == "deny"
        if not acls:
            self._by_name.pop(_resource(acl), None)

    def covering(self, kind: str, name: str) -> Iterator[Acl]:
        yield from self._by_name.get((kind, name, False), ())
        yield from self._by_name.get((kind, WILDCARD, False), ())
        for length in self._prefix_lengths:
            if length <= len(name):
                yield from self._by_name.get((kind, name[:length], True), ())

    def verdict(self, kind: str, name: str, host: str) -> tuple[int, int]:
        """The rights that are allowed to a client at this address, and those that are denied."""
        allowed = denied = 0
        for acl in self.covering(kind, name):
            if not _is_from(acl.host, host):
                continue
            if acl.permission == "deny":
                denied |= _DENIED.get(acl.operation, 0)
            else:
                allowed |= _DENIED.get(acl.operation, 0) | _IMPLIED.get(acl.operation, 0)
        return allowed & ~Right.DECLARE if kind == rights.CLUSTER else allowed, denied

    def allowing(self, operation: str, host: str) -> Iterator[Acl]:
        """The ACLs that allow an operation on topics to a client at this address."""
        for (kind, _, _), acls in self._by_name.items():
            for acl in acls if kind == rights.TOPIC else ():
                applies = acl.operation in (operation, "all") and _is_from(acl.host, host)
                if applies and acl.permission == "allow":
                    yield acl

    def may_read_some(self, wanted: Pattern, host: str) -> bool:
        """Whether an ACL allows reading a topic whose subject the pattern matches."""
        fixed = takewhile(lambda level: level[0] == LITERAL, wanted.levels)
        stem = slashes_to_dots("/".join(text for _, text in fixed))
        return any(
            wanted.overlaps(_subjects(acl))
            for acl in self.allowing("read", host)
            if acl.name.startswith(stem) or acl.covers(stem)
        )


class NamespaceAcls:
    def __init__(self) -> None:
        self.by_id: dict[str, Acl] = {}
        self.by_principal: dict[str, AclIndex] = {}
        self._reservations = AclIndex()

    def add(self, id: str, acl: Acl) -> None:
        self.by_id[id] = acl
        self.by_principal.setdefault(acl.principal, AclIndex()).add(acl)
        use = {"group": "read", "transactional_id": "write"}.get(acl.resource_type)
        granting = use and acl.operation in (use, "all") and acl.permission == "allow"
        if granting and acl.name != WILDCARD:
            self._reservations.add(acl)

    def remove(self, id: str) -> Acl:
        acl = self.by_id.pop(id)
        self._reservations.discard(acl)
        self.by_principal[acl.principal].discard(acl)
        if not self.by_principal[acl.principal]:
            del self.by_principal[acl.principal]
        return acl

    def reserves(self, kind: str, name: str) -> bool:
        """Whether an ACL gives a group or transactional id away, so that none may claim it."""
        return any(self._reservations.covering(kind, name))


def _subjects(acl: Acl) -> Pattern:
    """The subjects of the topics that an ACL covers."""
    if acl.pattern_type == "literal" and acl.name != WILDCARD:
        return literal(dots_to_slashes(acl.name))
    pattern = literal(dots_to_slashes(acl.name) if acl.pattern_type == "prefixed" else "")
    pattern.levels[-1:] = [(PREFIX, pattern.levels[-1][1]), (ANY, "")]
    return pattern


def _resource(acl: Acl) -> tuple[str, str, bool]:
    return acl.resource_type.replace("_", " "), acl.name, acl.pattern_type == "prefixed"


def _is_from(wanted: str, host: str) -> bool:
    if wanted == WILDCARD:
        return True
    network = _network(wanted)
    with suppress(ValueError):  # work with no connection has no address
        address = ip_address(host)
        mapped = address.ipv4_mapped if isinstance(address, IPv6Address) else None
        return network is not None and (mapped or address) in network
    return False


@lru_cache(maxsize=1024)
def _network(text: str) -> IPv4Network | IPv6Network | None:
    try:
        return ip_network(text, strict=False)
    except ValueError:
        return None
