"""The settings of the Kafka adapter."""

from __future__ import annotations

from dataclasses import dataclass

from broker.settings import KB, MB, Unit, setting


@dataclass(frozen=True)
class KafkaSettings:
    kafka_auto_create_topics: bool = setting(
        True, "Create a missing topic when a Kafka client asks for its metadata and allows that."
    )
    kafka_max_request_bytes: int = setting(
        100 * MB, "The largest Kafka request after login.", unit=Unit.BYTES, least=KB
    )
    kafka_max_decompressed_bytes: int = setting(
        64 * MB, "The most that a produced batch may expand to.", unit=Unit.BYTES, least=KB
    )
    kafka_max_fetch_bytes: int = setting(
        55 * MB, "The most record data in one Fetch response.", unit=Unit.BYTES, least=KB
    )
