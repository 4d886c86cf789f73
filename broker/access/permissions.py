"""The one decision: what a user may do in a namespace, by rules of any spelling.

Each spelling says which rights it allows and which it denies. The user has those that some rule
allows and none denies. The verdict on each name is cached until any rule changes.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Final

from broker.access import expression_rules
from broker.access.acls import CLUSTER_NAME, AclIndex, NamespaceAcls
from broker.access.definitions import Rights
from broker.access.expression_rules import TopicRules
from broker.access.pattern_rules import (
    EXCLUDED,
    IN_DESCRIBE,
    IN_MANAGE,
    IN_READ,
    IN_WRITE,
    PatternRules,
)
from broker.access.rights import (
    ANY_USE,
    CLUSTER,
    DESCRIBING,
    EVERY_RIGHT,
    EXCHANGE,
    GROUP,
    OPEN_ON_THE_CLUSTER,
    OWNING,
    QUEUE,
    READING,
    RIGHT_BITS,
    SESSION,
    SUBJECT,
    TOPIC,
    TRANSACTIONAL_ID,
    WATCHING,
    WRITING,
    Right,
)
from broker.messages import (
    AMQP_SPELLING,
    ANY,
    DOTTED_MESH,
    LITERAL,
    Pattern,
    dots_to_slashes,
    is_system,
    slashes_to_dots,
)

# Verdicts are cached for so many names of a kind, because Kafka checks on every request.
CACHED_NAMES: Final = 4096
CACHED_VERDICTS: Final = 131_072  # of all users together, since a fleet has very many
MONITORING: Final = "monitoring"
MANAGEMENT_TAGS: Final = frozenset({"management", "policymaker", MONITORING})

# mypyc cannot compile arithmetic on the members of an enum, so this module works on their values.
_READ: Final[int] = Right.READ.value
_READ_RECORDS: Final[int] = Right.READ_RECORDS.value
_MANAGE: Final[int] = Right.MANAGE.value
_BIND: Final[int] = Right.BIND.value
_LIST: Final[int] = Right.LIST.value
_OWN: Final[int] = Right.OWN.value

# For each list of patterns: the rights that its exclusions deny, and the more that it implies.
_LISTS: Final[tuple[tuple[int, int, int], ...]] = (
    (IN_READ, READING, ANY_USE | WATCHING),
    (IN_WRITE, WRITING & ~_BIND, ANY_USE | _BIND),
    (IN_MANAGE, _MANAGE, ANY_USE | _BIND),
    (IN_DESCRIBE, WATCHING, 0),
)
# A group, a transactional id or a session is not opened by `read` or `write` on its name.
_OWNED_KINDS: Final = (GROUP, TRANSACTIONAL_ID, SESSION)
_OWNED_LISTS: Final[tuple[tuple[int, int, int], ...]] = (
    (IN_MANAGE, _MANAGE, EVERY_RIGHT & ~OWNING),
    (IN_DESCRIBE, DESCRIBING, 0),
)


class Revision:
    """One state of all the rules. It is current until any of them changes."""

    def __init__(self) -> None:
        self.current = True
        self._caches: list[dict[str, int]] = []
        self._cached = 0

    def cache(self, verdicts: dict[str, int], name: str, verdict: int) -> None:
        """Add to one user's verdicts of one kind. They start afresh at either limit."""
        if self._cached >= CACHED_VERDICTS:
            for each in self._caches:
                each.clear()
            self._caches, self._cached = [], 0
        if not verdicts:
            self._caches.append(verdicts)
        elif len(verdicts) >= CACHED_NAMES:
            self._cached -= len(verdicts)
            verdicts.clear()
        verdicts[name] = verdict
        self._cached += 1


class Permissions:
    """The rules of one revision that apply to one user in one namespace."""

    def __init__(self, revision: Revision, name: str, namespace: str, admin: bool) -> None:
        self.revision = revision
        self.name = name
        self.namespace = namespace
        self.admin = admin
        self.key = name  # from which `Users.owner_in` finds them again
        self.personal = False  # they depend on the client's id or address, and cannot be shared
        self.restricted = False  # the right to a subject does not settle which topics it reaches
        self.only_expressions = False  # RabbitMQ's rules hold, with none of the patterns' leniency
        self._client_id = self._host = ""
        self._tags: tuple[str, ...] = ()
        self._rights: list[Rights] = []
        self._patterns: list[PatternRules] = []
        self._lists = 0
        self._topic_rules: TopicRules | None = None
        self._acls: NamespaceAcls | None = None
        self._indexes: list[AclIndex] = []
        self._keyed: Callable[[str, str], bool] | None = None
        # The rights held, and above them the rights that ACLs deny; by kind and name.
        self._verdicts: dict[str, dict[str, int]] = {}

    def add_rules(
        self, rights: list[Rights], tags: tuple[str, ...], client_id: str, host: str
    ) -> None:
        self._rights, self._tags, self._client_id, self._host = rights, tags, client_id, host
        self._patterns = [_compiled(each) for each in rights]
        for rules in self._patterns:
            self._lists |= rules.lists
            self.personal = self.personal or rules.uses_client_id
        if any(each.permissions is not None for each in rights):
            self.restricted = True
            self.only_expressions = not self._lists & ~IN_DESCRIBE
            for field, bit in (("read", IN_READ), ("write", IN_WRITE), ("manage", IN_MANAGE)):
                if any(_allows_some(each, field) for each in rights):
                    self._lists |= bit
        topics = [topic for each in rights for topic in each.topic_permissions]
        if topics:
            values = {"username": self.name, "vhost": self.namespace, "client_id": client_id}
            self._topic_rules = TopicRules(topics, values)
            self.personal = self.personal or any("{client_id}" in t.read + t.write for t in topics)

    def add_acls(
        self, acls: NamespaceAcls, principals: list[str], keyed: Callable[[str, str], bool]
    ) -> None:
        self._acls, self._keyed = acls, keyed
        self._indexes = [acls.by_principal[p] for p in principals if p in acls.by_principal]
        self.personal = self.personal or any(index.has_hosts for index in self._indexes)
        self.restricted = self.restricted or any(index.denials for index in self._indexes)

    def may(self, right: Right, kind: str, name: str) -> bool:
        if self.admin:
            return True
        wanted: int = right
        return self._verdict(kind, name) & wanted == wanted

    def denied_by_acl(self, right: Right, kind: str, name: str) -> bool:
        wanted: int = right
        return not self.admin and bool(self._verdict(kind, name) >> RIGHT_BITS & wanted)

    def denies(self, right: Right, kind: str, name: str) -> bool:
        """Whether an ACL or an exclusion denies a right, as against no rule allowing it."""
        return self.denied_by_acl(right, kind, name) or self._excludes(right, kind, name)

    def may_in_cluster(self, right: Right, topic: str) -> bool:
        """As in Kafka, CREATE or DELETE on the cluster is enough, whatever a topic's ACLs say."""
        if self.may(right, TOPIC, topic):
            return True
        return self.may(right, CLUSTER, "") and not self._excludes(right, TOPIC, topic)

    def may_use_key(self, right: Right, exchange: str, key: str) -> bool:
        """Whether its topic permissions let it publish with a key, or with READ bind with it."""
        return self._topic_rules is None or self._topic_rules.allow(right, exchange, key)

    def may_subscribe(self, pattern: Pattern) -> bool:
        """Whether it may read something that a pattern matches."""
        if self.admin:
            return True
        if not self.may_use_key(Right.READ, DOTTED_MESH, _binding_key(pattern)):
            return False
        subject = pattern.subject()
        if subject is not None:
            return self.may(Right.READ, SUBJECT, subject)
        if is_system(pattern.text):
            if MONITORING in self._tags:
                return True
        elif self._by_expressions(EXCHANGE, DOTTED_MESH) & _READ:
            return True
        if any(p.may_read_some(pattern, self.name, self._client_id) for p in self._patterns):
            return True
        if pattern.text.startswith("$"):
            return False
        return any(index.may_read_some(pattern, self._host) for index in self._indexes)

    def may_somewhere(self, right: Right) -> bool:
        """Whether a rule allows READ, WRITE, MANAGE or DESCRIBE on any name at all."""
        field = right.name.lower()
        if self.admin or any(_allows_some(each, field) for each in self._rights):
            return True
        if right is Right.DESCRIBE and not MANAGEMENT_TAGS.isdisjoint(self._tags):
            return True
        operation = "create" if right is Right.MANAGE else field
        return any(
            not self.denied_by_acl(right, TOPIC, acl.example)
            for index in self._indexes
            for acl in index.allowing(operation, self._host)
        )

    def _excludes(self, right: Right, kind: str, name: str) -> bool:
        wanted: int = right
        return bool(self._by_patterns(kind, name)[1] & wanted)

    def _verdict(self, kind: str, name: str) -> int:
        verdicts = self._verdicts.get(kind)
        if verdicts is None:
            verdicts = self._verdicts[kind] = {}
        verdict = verdicts.get(name)
        if verdict is None:
            verdict = self._decide(kind, name)
            if len(name) < 256:
                self.revision.cache(verdicts, name, verdict)
        return verdict

    def _decide(self, kind: str, name: str) -> int:
        allowed, denied = self._by_patterns(kind, name)
        allowed_by_acls, denied_by_acls = self._by_acls(kind, name)
        allowed |= allowed_by_acls | self._by_expressions(kind, name) | self._by_default(kind, name)
        if self._topic_rules is not None and kind in (SUBJECT, TOPIC):
            denied |= self._topic_rules.denied(slashes_to_dots(name) if kind == SUBJECT else name)
        held = allowed & ~denied & ~denied_by_acls
        if not held & _READ:
            held &= ~_READ_RECORDS
        return held | denied_by_acls << RIGHT_BITS

    def _by_patterns(self, kind: str, name: str) -> tuple[int, int]:
        if kind == CLUSTER:
            return _LIST if any(each.describes_all for each in self._patterns) else 0, 0
        subject = name if kind == SUBJECT else dots_to_slashes(name)
        lists = allowed = denied = 0
        for rules in self._patterns:
            lists |= rules.match(subject, self.name, self._client_id)
        for bit, rights, implied in _OWNED_LISTS if kind in _OWNED_KINDS else _LISTS:
            if lists & bit << EXCLUDED:
                denied |= rights
            elif lists & bit:
                allowed |= rights | implied
        return allowed, denied

    def _by_expressions(self, kind: str, name: str) -> int:
        allowed = 0
        for each in self._rights:
            if each.permissions is not None:
                allowed |= expression_rules.granted(each.permissions, kind, name)
        return allowed

    def _by_acls(self, kind: str, name: str) -> tuple[int, int]:
        if not self._indexes or (kind == SUBJECT and name.startswith("$")):
            return 0, 0
        if kind not in (SUBJECT, TOPIC):
            return self._look_up(kind, CLUSTER_NAME if kind == CLUSTER else name)
        # A subject and the topic of its name carry each other's messages, and those of any keyed
        # topic whose subject is above it.
        topic = name if kind == TOPIC else slashes_to_dots(name)
        allowed, denied = self._look_up(TOPIC, topic)
        while self.restricted and self._keyed is not None and (topic := topic.rpartition(".")[0]):
            if self._keyed(self.namespace, topic):
                denied |= self._look_up(TOPIC, topic)[1] & (READING | WRITING)
        return allowed, denied

    def _look_up(self, kind: str, name: str) -> tuple[int, int]:
        allowed = denied = 0
        for index in self._indexes:
            verdict = index.verdict(kind, name, self._host)
            allowed, denied = allowed | verdict[0], denied | verdict[1]
        return allowed, denied

    def _by_default(self, kind: str, name: str) -> int:
        """The rights that come with a tag, or with having any pattern or expression at all."""
        allowed = 0
        if MONITORING in self._tags:
            allowed = WATCHING | _LIST
            if kind == SUBJECT and is_system(name):
                allowed |= READING
        elif kind in (QUEUE, TOPIC, EXCHANGE) and not MANAGEMENT_TAGS.isdisjoint(self._tags):
            allowed = DESCRIBING
        if kind == CLUSTER and (self._lists or self._acls is None):
            return allowed | OPEN_ON_THE_CLUSTER
        if kind in _OWNED_KINDS and self._lists & ~IN_DESCRIBE:
            reserved = self._acls is not None and self._acls.reserves(kind, name)
            barred = kind == TRANSACTIONAL_ID and not self._lists & IN_WRITE
            return allowed | (_OWN if reserved or barred else OWNING)
        return allowed


@lru_cache(maxsize=1024)
def _compiled(rights: Rights) -> PatternRules:
    return PatternRules(rights)


def _binding_key(pattern: Pattern) -> str:
    """A subscription in any syntax, as the key that would bind it to `amq.topic`."""
    if pattern.spelling == AMQP_SPELLING:
        return pattern.text
    words = [
        text if kind == LITERAL else "#" if kind == ANY else f"{text}*"
        for kind, text in pattern.levels
    ]
    return slashes_to_dots("/".join(words))


def _allows_some(rights: Rights, field: str) -> bool:
    if any(not pattern.startswith("!") for pattern in getattr(rights, field)):
        return True
    text = getattr(rights.permissions, "configure" if field == "manage" else field, "")
    return text not in ("", "^$")
