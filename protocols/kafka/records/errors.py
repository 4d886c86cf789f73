"""The ways in which produced records can be wrong. Kafka has an error code for each."""

from broker.errors import Invalid


class CorruptMessage(Invalid):
    """The bytes fail their checksum, or are not a batch at all."""


class InvalidRecord(Invalid):
    """The bytes arrived intact, but break a rule of the format."""


class InvalidTimestamp(Invalid):
    """A record's time is further from the broker's than its topic allows."""
