"""The configs a topic may have: Apache Kafka 4's, by the same names, and Triwire's own."""

from __future__ import annotations

import re
from collections.abc import Mapping
from enum import Enum
from types import MappingProxyType
from typing import Final, NamedTuple

from broker.errors import Invalid
from broker.messages import did_you_mean
from broker.settings import HOUR, KB, MB, MINUTE, CoreSettings
from broker.store import LocalRetention

INT_MAX: Final = 2**31 - 1
LONG_MAX: Final = 2**63 - 1
UNLIMITED: Final = -1
AS_RETENTION: Final = -2  # a local limit that is the topic's whole limit
REMOTE: Final = "remote.storage.enable"
DISKLESS: Final = "diskless.enable"
DAY: Final = 24 * HOUR
# Numbers as Java parses them.
_WHOLE: Final = r"[+-]?[0-9]{1,100}"
_DECIMAL: Final = r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?[dDfF]?"
INERT: Final = "Kept for Kafka's tools; it has no effect here."


class Kind(Enum):
    """A config's type. The values are Kafka's numbers for them."""

    BOOLEAN = 1
    STRING = 2
    INT = 3
    LONG = 5
    DOUBLE = 6
    LIST = 7


class Option(NamedTuple):
    """One config. A `default` of None is unset, unless it follows a `setting` of the node."""

    name: str
    kind: Kind
    default: str | None
    meaning: str = INERT
    least: int = 0
    most: int = LONG_MAX
    choices: tuple[str, ...] = ()
    setting: str | None = None
    with_objects: str | None = None  # the default once there is an object store, if it differs

    def default_for(self, settings: CoreSettings) -> str | None:
        if self.with_objects and settings.object_store:
            return self.with_objects
        return str(getattr(settings, self.setting)) if self.setting else self.default

    def checked(self, value: str) -> str:
        """Return the value in canonical form. Raises `Invalid`."""
        text = value.strip()
        if self.kind is Kind.BOOLEAN:
            return self._chosen(text.lower(), ("true", "false"))
        if self.kind is Kind.STRING:
            return self._chosen(text, self.choices)
        if self.kind is Kind.LIST:
            items = dict.fromkeys(split_list(text))  # each once, as in Kafka
            return ",".join(self._chosen(item, self.choices) for item in items)
        return self._number(text)

    def _chosen(self, text: str, choices: tuple[str, ...]) -> str:
        if choices and text not in choices:
            raise self._violation(text, "it must be one of " + ", ".join(choices))
        return text

    def _number(self, text: str) -> str:
        whole = self.kind is not Kind.DOUBLE
        most = min(self.most, INT_MAX) if self.kind is Kind.INT else self.most
        if re.fullmatch(_WHOLE if whole else _DECIMAL, text):
            number = int(text) if whole else float(text.rstrip("dDfF"))
            if self.least <= number <= most:
                return str(number)
        noun = "a whole number" if whole else "a number"
        raise self._violation(text, f"it must be {noun} from {self.least} to {most}")

    def _violation(self, text: str, rule: str) -> Invalid:
        return _invalid(f"Invalid value {text[:100]!r} for config {self.name}: {rule}")


def _invalid(text: str) -> Invalid:
    return Invalid(text, "config")


def split_list(text: str) -> list[str]:
    """The items of a list config."""
    return [item.strip() for item in text.split(",") if item.strip()]


def _long(name: str, default: int, meaning: str = INERT, least: int = 0) -> Option:
    return Option(name, Kind.LONG, str(default), meaning, least)


def _int(name: str, default: int, meaning: str = INERT, least: int = 0) -> Option:
    return Option(name, Kind.INT, str(default), meaning, least)


def _level(codec: str, default: int, least: int, most: int) -> Option:
    meaning = f"The level used when compression.type is {codec}."
    return Option(f"compression.{codec}.level", Kind.INT, str(default), meaning, least, most)


_TABLE: Final = (
    Option(
        "cleanup.policy",
        Kind.LIST,
        "delete",
        "`delete` drops old records, `compact` keeps the last record of each key; or both.",
        choices=("compact", "delete"),
    ),
    _level("gzip", -1, -1, 9),
    _level("lz4", 9, 1, 17),
    Option(
        "compression.type",
        Kind.STRING,
        "producer",
        "How produced batches are stored: as they came, or compressed anew.",
        choices=("uncompressed", "zstd", "lz4", "snappy", "gzip", "producer"),
    ),
    _level("zstd", 3, -131072, 22),
    _long("delete.retention.ms", DAY, "How long compaction keeps a tombstone."),
    Option(
        DISKLESS,
        Kind.BOOLEAN,
        "false",
        "Whether a spread topic's records go straight to the object store.",
    ),
    Option(
        "fifo",
        Kind.STRING,
        "partition",
        "`global` makes one partition, which a shared group delivers to one consumer at a time.",
        choices=("partition", "global"),
    ),
    _long("file.delete.delay.ms", MINUTE),
    _long("flush.messages", LONG_MAX, least=1),
    _long("flush.ms", LONG_MAX),
    Option("follower.replication.throttled.replicas", Kind.LIST, ""),
    _int("index.interval.bytes", 4 * KB),
    Option("leader.replication.throttled.replicas", Kind.LIST, ""),
    _long(
        "local.retention.bytes",
        AS_RETENTION,
        "The most that a partition also keeps locally of what is in the object store.",
        AS_RETENTION,
    ),
    Option(
        "local.retention.ms",
        Kind.LONG,
        str(AS_RETENTION),
        "How long a record that is in the object store also stays local; -1 is for ever.",
        AS_RETENTION,
        with_objects=str(HOUR),
    ),
    _long("max.compaction.lag.ms", LONG_MAX, "A record waits at most so long for compaction.", 1),
    Option(
        "max.message.bytes",
        Kind.INT,
        None,
        "The largest record batch, as it is sent.",
        setting="max_record_bytes",
    ),
    Option(
        "mesh.subject",
        Kind.STRING,
        None,
        "What produced records are published as on the mesh.",
        choices=("topic", "topic+key", "none"),
    ),
    _long("message.timestamp.after.max.ms", HOUR, "How far ahead a record's timestamp may be."),
    _long("message.timestamp.before.max.ms", LONG_MAX, "How old a record's timestamp may be."),
    Option(
        "message.timestamp.type",
        Kind.STRING,
        "CreateTime",
        "Whether a record has its producer's time or the broker's.",
        choices=("CreateTime", "LogAppendTime"),
    ),
    Option(
        "min.cleanable.dirty.ratio",
        Kind.DOUBLE,
        "0.5",
        "The share of a partition that must be new before it is compacted.",
        most=1,
    ),
    _long("min.compaction.lag.ms", 0, "A record stays at least so long before compaction."),
    _int("min.insync.replicas", 1, least=1),
    Option(
        "placement",
        Kind.STRING,
        None,
        "`home` keeps a new topic off its namespace's partition shards. It cannot change.",
        choices=("spread", "home"),
    ),
    Option("preallocate", Kind.BOOLEAN, "false"),
    Option(
        "remote.log.copy.disable",
        Kind.BOOLEAN,
        "false",
        "Move no more records to the object store. Those that are there stay readable.",
    ),
    Option(
        "remote.log.delete.on.disable",
        Kind.BOOLEAN,
        "false",
        "While remote.storage.enable is false, delete the records that are no longer local.",
    ),
    Option(
        REMOTE,
        Kind.BOOLEAN,
        "false",
        "Whether older records move to the object store. A compacted topic's never do.",
        with_objects="true",
    ),
    _long("retention.bytes", UNLIMITED, "The bytes a partition keeps; -1 is all.", -LONG_MAX - 1),
    Option(
        "retention.ms",
        Kind.LONG,
        None,
        "How long a record stays after it arrives; -1 is for ever.",
        least=UNLIMITED,
        setting="retention_ms",
    ),
    _int("segment.bytes", 1024 * MB, "Compaction waits until so many bytes are new.", 14),
    _int("segment.index.bytes", 10 * MB, least=4),
    _long("segment.jitter.ms", 0),
    _long("segment.ms", 7 * DAY, "Compaction waits at most so long for segment.bytes.", 1),
    Option("subscriptions", Kind.LIST, None, "The patterns of the mesh that the topic captures."),
    Option("unclean.leader.election.enable", Kind.BOOLEAN, "false"),
)
TOPIC_OPTIONS: Final[Mapping[str, Option]] = MappingProxyType({each.name: each for each in _TABLE})


def option(name: str) -> Option:
    """The config of that name. Raises `Invalid`."""
    if name not in TOPIC_OPTIONS:
        advice = did_you_mean(name, TOPIC_OPTIONS)
        raise _invalid(f"Unknown topic config name: {name[:100]!r}{advice}")
    return TOPIC_OPTIONS[name]


class TopicConfig:
    """A topic's validated overrides and its effective values. It is immutable."""

    def __init__(
        self,
        overrides: Mapping[str, str],
        settings: CoreSettings,
        imposed: Mapping[str, str] = MappingProxyType({}),
    ) -> None:
        self._settings: Final = settings
        self.imposed: Final = imposed  # by a stream's policy; they win, and are not stored
        self.overrides: Final = {
            name: option(name).checked(value) for name, value in overrides.items()
        }
        policy = split_list(self._text("cleanup.policy"))
        self.compact: Final = "compact" in policy
        self.delete: Final = "delete" in policy
        self.retention_ms: Final = self._number("retention.ms")
        self.retention_bytes: Final = max(UNLIMITED, self._number("retention.bytes"))
        self.local_retention: Final = self._local_retention()
        self.diskless: Final = self._diskless()
        self.deletes_remote: Final = (
            self.value(REMOTE) == "false" and self._text("remote.log.delete.on.disable") == "true"
        )

        self.delete_retention_ms: Final = self._number("delete.retention.ms")
        self.min_dirty_ratio: Final = float(self._text("min.cleanable.dirty.ratio"))
        self.min_compaction_lag_ms: Final = self._number("min.compaction.lag.ms")
        self.max_compaction_lag_ms: Final = self._number("max.compaction.lag.ms")
        self.segment_ms: Final = self._number("segment.ms")
        self.segment_bytes: Final = self._number("segment.bytes")
        if self.min_compaction_lag_ms > self.max_compaction_lag_ms:
            raise _invalid(
                f"min.compaction.lag.ms ({self.min_compaction_lag_ms}) is more than "
                f"max.compaction.lag.ms ({self.max_compaction_lag_ms})"
            )

        self.max_message_bytes: Final = self._number("max.message.bytes")
        self.compression: Final = self._text("compression.type")
        level = f"compression.{self.compression}.level"
        self.compression_level: Final = self._number(level) if level in TOPIC_OPTIONS else None
        self.log_append_time: Final = self._text("message.timestamp.type") == "LogAppendTime"
        self.timestamp_before_ms: Final = self._number("message.timestamp.before.max.ms")
        self.timestamp_after_ms: Final = self._number("message.timestamp.after.max.ms")

        patterns = self.overrides.get("subscriptions")
        self.subscriptions: Final = None if patterns is None else tuple(split_list(patterns))
        self.mesh_subject: Final = self.overrides.get("mesh.subject")
        self.placement: Final = self.overrides.get("placement")
        self.global_fifo: Final = self._text("fifo") == "global"

    @classmethod
    def stored(cls, overrides: Mapping[str, str], settings: CoreSettings) -> TopicConfig:
        """A stored topic's configs, which may date from a time when there was an object store."""
        if not settings.object_store:
            needing = (REMOTE, "true"), (DISKLESS, "true")
            overrides = dict(each for each in overrides.items() if each not in needing)
        return cls(overrides, settings)

    def value(self, name: str) -> str | None:
        """The value that is imposed for a config, or else its override, or else its default."""
        if name in self.imposed:
            return self.imposed[name]
        if name == REMOTE and self.compact:
            return "false"
        if name == DISKLESS and name not in self.overrides and self._settings.diskless_topics:
            movable = self.local_retention is not None and self.value("placement") != "home"
            return "true" if movable else "false"
        return self.overrides.get(name, option(name).default_for(self._settings))

    def changed(self, changes: Mapping[str, str | None]) -> TopicConfig:
        """These configs with some set, and those given as None back at their defaults."""
        merged = {**self.overrides, **{option(name).name: changes[name] for name in changes}}
        kept = {name: value for name, value in merged.items() if value is not None}
        return TopicConfig(kept, self._settings)

    def _local_retention(self) -> LocalRetention | None:
        """What stays local of the records that are moved to the object store; None if none are."""
        if self.overrides.get(REMOTE) == "true":
            if not self._settings.object_store:
                raise _invalid(f"{REMOTE} cannot be true: the broker has no object_store")
            if self.compact:
                raise _invalid(f"{REMOTE} cannot be true for a compacted topic")
        if self.value(REMOTE) == "false" or self._text("remote.log.copy.disable") == "true":
            return None
        # Retention deletes local records too, so AS_RETENTION needs no limit of its own.
        ms, size = self._number("local.retention.ms"), self._number("local.retention.bytes")
        return LocalRetention(max(ms, UNLIMITED), max(size, UNLIMITED))

    def _diskless(self) -> bool:
        if self.overrides.get(DISKLESS) == "true" and self.local_retention is None:
            why = "while the topic's records may not move to the object store"
            why = "for a compacted topic" if self.compact else why
            why = why if self._settings.object_store else "as the broker has no object_store"
            raise _invalid(f"{DISKLESS} cannot be true {why}")
        return self.value(DISKLESS) == "true"

    def _text(self, name: str) -> str:
        return self.value(name) or ""

    def _number(self, name: str) -> int:
        return int(self._text(name))
