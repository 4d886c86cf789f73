"""The quotas that are set for Kafka's entities: users, client ids, both, and addresses."""

import math
from collections.abc import Iterator, Mapping
from ipaddress import ip_address
from typing import Final, NamedTuple

import msgspec
from msgspec.structs import replace

from broker.access.allowance import CLIENT_RATES, CONSUME_QUOTA, PUBLISH_QUOTA
from broker.access.audit_log import audit
from broker.access.caller import Caller
from broker.access.catalogue import Catalogue
from broker.access.delegation import may_see_user, require_user
from broker.access.rights import CLUSTER, Right
from broker.access.users import Users
from broker.errors import Invalid, LimitReached
from broker.messages import check_name
from broker.shard import keys

KIND: Final = "quota"
DEFAULT: Final = ""  # as an entity's name: each of those that have no quota of their own
CONNECTION_RATE: Final = "connection_creation_rate"
# For a stored user, these are fields of the user.
IN_DEFINITION: Final = (PUBLISH_QUOTA, CONSUME_QUOTA)
WHOLE: Final = (PUBLISH_QUOTA, CONSUME_QUOTA, CONNECTION_RATE)
LARGEST: Final = 2**63

Values = dict[str, float]


class Entity(NamedTuple):
    """Whom a quota is for. None leaves a part out."""

    user: str | None = None
    client_id: str | None = None
    ip: str | None = None


class ClientQuotas:
    def __init__(self, catalogue: Catalogue, users: Users) -> None:
        self.stored: dict[Entity, Values] = {}
        self.version = 0  # rises with each change
        self._node = catalogue
        self._users = users

    def load(self) -> None:
        records = self._node.catalogue.load(keys.under(KIND))
        stored = dict(keys.unpack(value, tuple[Entity, Values]) for _, value in records)
        if stored != self.stored:
            self.stored, self.version = stored, self.version + 1

    def of(self, entity: Entity) -> Values:
        """What is set for exactly this entity."""
        values, account = self.stored.get(entity, {}), self._users.accounts.get(entity.user or "")
        if account is None or entity != Entity(account.name):
            return values
        own = {name: getattr(account.definition, name) for name in IN_DEFINITION}
        return values | {name: value for name, value in own.items() if value is not None}

    def visible(self, by: Caller) -> Iterator[tuple[Entity, Values]]:
        by.require(Right.DESCRIBE_CONFIGS, CLUSTER, "")
        entities = {**self.stored, **dict.fromkeys(map(Entity, self._users.accounts))}
        found = ((each, self.of(each)) for each in entities)
        return (each for each in found if each[1] and may_see_user(by, self._users, each[0].user))

    def check(self, by: Caller, entity: Entity, changes: Mapping[str, float | None]) -> None:
        by.require(Right.ALTER_CONFIGS, CLUSTER, "")
        require_user(by, self._users, entity.user)
        self._check_changes(entity, changes)

    def alter(self, by: Caller, entity: Entity, changes: Mapping[str, float | None]) -> None:
        """Set quotas, or remove those that are None. Follow it with `after_catalogue`."""
        self.check(by, entity, changes)
        self.put(entity, changes)
        audit("quota set", by=by.user.name, **entity._asdict(), **changes)

    def put(self, entity: Entity, changes: Mapping[str, float | None]) -> None:
        """As `alter`, for the config file or an import. An open broker stays open."""
        self._check_changes(entity, changes)
        self._node.require_catalogue()
        changes = {k: v if v is None or k not in WHOLE else int(v) for k, v in changes.items()}
        account = self._users.accounts.get(entity.user or "")
        own = {name: changes[name] for name in IN_DEFINITION if name in changes}
        if account is None or entity != Entity(account.name) or not own:
            self._store(entity, changes)
            self._node.rights_changed()
        else:
            self._store(entity, changes | dict.fromkeys(own))
            definition = replace(account.definition, **own)
            self._users.save(replace(account, definition=definition), closes=False)

    def _check_changes(self, entity: Entity, changes: Mapping[str, float | None]) -> None:
        _check_entity(entity)
        for name, value in changes.items():
            _check_value(entity, name, value)
        limit = self._node.settings.max_entities
        if entity not in self.stored and len(self.stored) >= limit:
            raise LimitReached(f"there are {limit} entities with quotas (max_entities)")

    def _store(self, entity: Entity, changes: Mapping[str, float | None]) -> None:
        merged = {**self.stored.get(entity, {}), **changes}
        values = {name: value for name, value in merged.items() if value is not None}
        key = keys.key(KIND, msgspec.json.encode(entity).decode())
        self.version += 1
        if values:
            self.stored[entity] = values
            self._node.catalogue.put(key, keys.pack((entity, values)))
        elif self.stored.pop(entity, None):
            self._node.catalogue.delete(key)


def _check_entity(entity: Entity) -> None:
    if (entity.ip is None) == (entity.user is None and entity.client_id is None):
        raise Invalid("a quota is for a user, a client id, both of those, or an ip")
    for kind, name in entity._asdict().items():
        if name:
            check_name(kind, name)
    if entity.ip:
        try:
            ip_address(entity.ip)
        except ValueError:
            raise Invalid(f"{entity.ip!r} is not an IP address", "setting", "ip") from None


def _check_value(entity: Entity, name: str, value: float | None) -> None:
    known = CLIENT_RATES if entity.ip is None else (CONNECTION_RATE,)
    if name not in known:
        whose = "a user or a client id" if entity.ip is None else "an ip"
        raise Invalid(f"{name:.100} is not a quota of {whose}", "setting", name)
    if value is None:
        return
    if not (math.isfinite(value) and 0 < value <= LARGEST) or (name in WHOLE and value % 1):
        number = "a whole number" if name in WHOLE else "a number"
        raise Invalid(f"{name} is {value}; it must be {number} above 0", "setting", name)
