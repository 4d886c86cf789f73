"""The configs of Kafka groups, which can be set before a group exists."""

import re
from collections.abc import Callable, Mapping
from typing import Final, Protocol

from msgspec import Struct
from msgspec.structs import replace

from broker.access import GROUP, Caller, Right
from broker.errors import Invalid
from broker.settings import HOUR, MINUTE, SECOND
from broker.shard import keys
from broker.shared_groups import SharedGroups
from broker.topics import Kind, Option

SHARE_START: Final = "share.auto.offset.reset"
SHARE_LOCK: Final = "share.record.lock.duration.ms"
SHARE_DELIVERIES: Final = "share.delivery.count.limit"
SHARE_IN_FLIGHT: Final = "share.partition.max.record.locks"

_KIND: Final = "group-config"
_DURATION: Final = (
    r"(?i)by_duration:P(?=.)(?:(\d{1,9})D)?"
    r"(?:T(?=.)(?:(\d{1,9})H)?(?:(\d{1,9})M)?(?:(\d{1,9}(?:\.\d{1,9})?)S)?)?"
)


def _timing(kind: str) -> tuple[Option, Option]:
    timeout = f"A {kind} group's member is removed after so long without a heartbeat."
    interval = f"How often a {kind} group's members are told to send a heartbeat."
    session = Option(f"{kind}.session.timeout.ms", Kind.INT, None, timeout, SECOND, HOUR)
    heartbeat = Option(f"{kind}.heartbeat.interval.ms", Kind.INT, None, interval, 50, HOUR)
    return (
        session._replace(setting="group_session_timeout_ms"),
        heartbeat._replace(setting="group_heartbeat_interval_ms"),
    )


GROUP_OPTIONS: Final[Mapping[str, Option]] = {
    option.name: option
    for option in (
        *_timing("consumer"),
        *_timing("share"),
        Option(
            SHARE_START,
            Kind.STRING,
            "latest",
            "Where a share group starts on a topic: earliest, latest or by_duration:PnDTnHnMnS.",
        ),
        Option(SHARE_LOCK, Kind.INT, "30000", "How long a member may hold a record.", SECOND, HOUR),
        Option(SHARE_DELIVERIES, Kind.INT, "5", "Deliveries before a record is given up.", 1, 1000),
        Option(
            SHARE_IN_FLIGHT,
            Kind.INT,
            "2000",
            "Records of one partition that the members may hold at once.",
            1,
            100_000,
        ),
        Option(
            "share.isolation.level",
            Kind.STRING,
            "read_committed",
            "Kept for Kafka's tools: a share group never gets aborted or undecided records.",
            choices=("read_committed", "read_uncommitted"),
        ),
    )
}


class _Stored(Struct, tag="config/1"):
    name: str
    owner: str
    values: dict[str, str]


class Owned(Protocol):
    owner: str


class GroupConfigs:
    def __init__(
        self, shared_groups: SharedGroups, find_group: Callable[[Caller, str, Right], Owned | None]
    ) -> None:
        self._shard = shared_groups.shard
        self._shared_groups = shared_groups
        self._find_group = find_group
        self._stored: dict[str, _Stored] = {}

    def load(self) -> None:
        for _, value in self._shard.journal.load(keys.under(_KIND)):
            stored = keys.unpack(value, _Stored)
            self._stored[stored.name] = stored

    def value(self, group: str, name: str) -> str:
        values = self._stored[group].values if group in self._stored else {}
        return values.get(name) or GROUP_OPTIONS[name].default_for(self._shard.settings) or ""

    def names(self, client: Caller) -> list[str]:
        """The groups that have configs of their own."""
        stored = self._stored.values()
        return [
            it.name for it in stored if client.may_use(Right.DESCRIBE, GROUP, it.name, it.owner)
        ]

    def overrides(
        self, client: Caller, group: str, right: Right = Right.DESCRIBE_CONFIGS
    ) -> dict[str, str]:
        self.check_use(client, group, right)
        self._find_group(client, group, right)
        for shared in self._shared_groups.named(group):
            client.check_use(right, GROUP, group, shared.owner)
        return dict(self._stored[group].values) if group in self._stored else {}

    def check_use(self, client: Caller, group: str, right: Right) -> None:
        """Refuse a group name whose configs belong to another user."""
        if group in self._stored:
            client.check_use(right, GROUP, group, self._stored[group].owner)

    def configure(
        self, client: Caller, group: str, overrides: Mapping[str, str], *, dry_run: bool = False
    ) -> None:
        """Replace all of a group's own configs."""
        if not group:
            raise Invalid("a group's configs need the group's name")
        before = self.overrides(client, group, Right.ALTER_CONFIGS)
        values = {name: _checked(name, value) for name, value in overrides.items()}
        self._check_timing(values)
        if values and not before:
            self._shard.check_room("groups with configs", len(self._stored) + 1)
        if dry_run:
            return
        if values.get(SHARE_DELIVERIES) != before.get(SHARE_DELIVERIES):
            self._limit_deliveries(client, group, self._number(values, SHARE_DELIVERIES))
        existing = self._find_group(client, group, Right.ALTER_CONFIGS) or self._stored.get(group)
        if values:
            # An operator sets configs for others, and so does not become their owner.
            setter = "" if client.may(Right.ALTER_CONFIGS, GROUP, group) else client.user.name
            stored = _Stored(group, existing.owner if existing else setter, values)
            self._stored[group] = stored
            self._shard.journal.put(keys.key(_KIND, group), keys.pack(stored))
        elif self._stored.pop(group, None):
            self._shard.journal.delete(keys.key(_KIND, group))

    def _limit_deliveries(self, client: Caller, group: str, limit: int) -> None:
        shared = self._shared_groups
        for each in shared.named(group):
            policy = replace(each.definition.policy, max_redeliveries=limit - 1)
            shared.update(client, each, replace(each.definition, policy=policy))

    def _number(self, values: Mapping[str, str], name: str) -> int:
        return int(values.get(name) or GROUP_OPTIONS[name].default_for(self._shard.settings) or 0)

    def _check_timing(self, values: Mapping[str, str]) -> None:
        for session, heartbeat in map(_timing, ("consumer", "share")):
            timeout, interval = (self._number(values, each.name) for each in (session, heartbeat))
            if interval >= timeout:
                text = f"{session.name} ({timeout}) must be more than {heartbeat.name} ({interval})"
                raise Invalid(text, "config")


def lookback_ms(start: str) -> int | None:
    """How far back `by_duration:` and an ISO 8601 duration reach. None for any other text."""
    found = re.fullmatch(_DURATION, start)
    if found is None:
        return None
    units = zip(found.groups(), (24 * HOUR, HOUR, MINUTE, SECOND), strict=True)
    return round(sum(float(count) * unit for count, unit in units if count))


def _checked(name: str, value: str) -> str:
    if name not in GROUP_OPTIONS:
        raise Invalid(f"there is no group config {name[:100]!r}", "config")
    text = GROUP_OPTIONS[name].checked(value)
    if name == SHARE_START and text not in ("earliest", "latest") and lookback_ms(text) is None:
        rule = "earliest, latest, or by_duration: and an ISO 8601 duration such as PT2H"
        raise Invalid(f"{name} is {text[:100]!r}, but it must be {rule}", "config")
    return text
